# Installs two mounted packages in editable mode, so that the agent's edits to them take effect immediately.
title: install local packages
config:
  setup_commands:
    # --no-build-isolation builds with the image's setuptools. Without it, pip downloads setuptools.
    - name: pip install -e
      cwd: greet-py
      command: pip install --no-build-isolation -e .
    - name: npm link
      cwd: greet-js
      command: npm link --no-audit --no-update-notifier
resources:
  - type: file
    source: greet-py
    mount_path: /workspace/greet-py
  - type: file
    source: greet-js
    mount_path: /workspace/greet-js
