# See docs/deploying.md. A value whose default is an empty string is required, unless its comment says otherwise.

images:
  berth: "" # built from deploy/Dockerfile
  sandbox: "" # sandbox and gateway are built from deploy/images. An engine pulls them only if it lacks the tag.
  gateway: ""
  engine: docker:29.7.2-dind
  pullPolicy: IfNotPresent
  pullSecret: "" # optional: a kubernetes.io/dockerconfigjson Secret, used for all four images

# The name of a Secret with BERTH_DATABASE_URL, BERTH_ENCRYPTION_KEYS and BERTH_API_KEY.
secret: ""

temporal:
  address: "" # HOST:PORT
  namespace: default

# The blob store. Set exactly one of url and claim.
blobs:
  url: "" # s3://BUCKET/PREFIX
  claim: "" # a ReadWriteMany PersistentVolumeClaim

# These values apply to both the API and the workers.
settings: {} # any other setting that is not confidential, such as BERTH_URL
extraEnvFrom: [] # such as a Secret with AWS_SECRET_ACCESS_KEY or TEMPORAL_API_KEY
extraVolumes: [] # such as Temporal's certificates
extraVolumeMounts: []
serviceAccount:
  annotations: {} # for a cloud's workload identity

api:
  replicas: 2
  autoscaling:
    enabled: false
    minReplicas: 2
    maxReplicas: 10
    cpuPercent: 70
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: { cpu: 250m, memory: 256Mi }
    limits: { memory: 1Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {} # by default, replicas prefer different nodes

workers:
  perEngine: 1
  resources:
    requests: { cpu: 250m, memory: 512Mi }
    limits: { memory: 2Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Changing any of these values except count, leaving, maxSandboxes and tls.clientSecret drains and restarts the engines,
# one at a time.
engines:
  count: 2
  leaving: 0 # when you decrease count, the number of removed engines; their workers keep running to drain them
  maxSandboxes: 100 # per engine
  drainSeconds: 3600 # how long the sessions of a stopping engine may keep running
  updateStrategy: RollingUpdate # with OnDelete, an engine changes only when you delete its pod
  tls: # Secrets with ca.crt, tls.crt and tls.key
    serverSecret: ""
    clientSecret: ""
  storage: # cannot be changed after installation
    size: 100Gi
    className: "" # optional
  args: [] # additional dockerd options, such as --mtu=1400 or --registry-mirror=…
  extraVolumes: []
  extraVolumeMounts: []
  resources:
    requests: { cpu: "2", memory: 8Gi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

networkPolicy:
  enabled: true
  apiFrom: [] # peers that may call the API, in addition to this namespace's pods (except engines)
  metricsFrom: [] # peers that may scrape metrics on port 9464
  engineEgress: [] # egress rules in addition to cluster DNS and public IPv4, such as for a private registry
