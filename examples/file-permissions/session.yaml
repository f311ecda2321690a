# The agent runs as a non-root user, who can write results but cannot change its rules.
title: set file permissions
config:
  user: "1000:1000"
  setup_commands:
    - name: chown the rules to root
      user: root
      command: chown -R root:root /etc/agent
    - name: create a private directory for results
      command: install -d -m 700 results
resources:
  # A mounted file, and each parent directory that is created for it, is owned by the session's user.
  - type: file
    source: rules.md
    mount_path: /etc/agent/rules.md
    mode: "0444"
