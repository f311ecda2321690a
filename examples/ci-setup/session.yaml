# Builds, starts and tests an app as a CI job would. Afterwards, `berth get SESSION` shows what ran, when and with
# what result, and `berth logs SESSION` what it printed. Both still work after the sandbox is removed.
title: CI-style setup
metadata:
  pipeline: nightly
config:
  cwd: /workspace/app
  networking: { type: none }
  setup_commands:
    - name: lint
      command: node --check server.mjs
    - name: build
      command: echo "BUILD_ID=$(sha256sum server.mjs | cut -c 1-12)" | tee -a "$BERTH_ENV"
    - name: serve
      command: node server.mjs
      background: true
      ready_check: { command: curl -fsS localhost:3000, timeout_seconds: 30 }
    - name: smoke test
      command: curl -fsS localhost:3000 | grep "build $BUILD_ID"
      timeout_seconds: 30
      retries: 2
resources:
  - type: file
    source: server.mjs
    mount_path: /workspace/app/server.mjs
