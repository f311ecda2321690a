# Renders a template from environment variables. Berth never returns `env`, and masks its longer values in logs.
title: render a config
config:
  env:
    APP_PORT: "8080"
    APP_TOKEN: made-up-token
  setup_commands:
    # If a variable is not set, the step fails and prints its name.
    - name: render app.ini
      command: |
        umask 077
        python3 - > app.ini <<'PYTHON'
        import os, string
        print(string.Template(open("app.ini.template").read()).substitute(os.environ), end="")
        PYTHON
resources:
  - type: file
    source: app.ini.template
    mount_path: /workspace/app.ini.template
