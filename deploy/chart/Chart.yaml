apiVersion: v2
name: berth
description: Provisions sandboxes for AI agents. Runs the API, the workers and their Docker engines.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
