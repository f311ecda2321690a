# The chart's values for scripts/try-kubernetes.
images:
  berth: berth:0.1.0
  sandbox: 10.99.0.1:5000/sandbox:1
  gateway: 10.99.0.1:5000/gateway:1
  pullSecret: registry
secret: berth
temporal: { address: "10.244.0.1:7233", namespace: berth }
blobs: { url: s3://berth/blobs }
settings:
  BERTH_S3_ENDPOINT: http://10.244.0.1:8333
  BERTH_ALLOWED_PRIVATE_HOSTS: 10.99.0.1
  AWS_EC2_METADATA_DISABLED: true
extraEnvFrom: [{ secretRef: { name: s3 } }]
api:
  resources: { requests: { cpu: 50m } }
workers:
  resources: { requests: { cpu: 50m } }
engines:
  drainSeconds: 90
  tls: { serverSecret: berth-engine-tls, clientSecret: berth-worker-tls }
  storage: { size: 1Gi }
  args: ["--insecure-registry=10.99.0.1:5000"]
  resources: { requests: { cpu: 50m, memory: 256Mi } }
