# Mounts a script and runs it before the session becomes ready.
title: run an init script
config:
  env:
    PROJECT: demo
  setup_commands:
    - name: run the init script
      command: ./init.sh
resources:
  - type: file
    source: init.sh
    mount_path: /workspace/init.sh
    mode: "0755"
post_create_command: date > started.txt
