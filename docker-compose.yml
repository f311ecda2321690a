# Berth on one machine, with Temporal and PostgreSQL. See docs/deploying.md.
#   deploy/compose/make-env && docker compose up --build --wait
name: berth

x-long-running: &long-running
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: { driver: json-file, options: { max-size: 10m, max-file: "3" } }

x-healthcheck-timing: &healthcheck-timing
  interval: 5s
  timeout: 5s
  retries: 6
  start_period: 2m

x-berth: &berth
  <<: *long-running
  image: berth:0.1.0
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  tmpfs: [/tmp]
  stop_grace_period: 45s
  env_file: [{ path: berth.env, required: false }]
  healthcheck:
    <<: *healthcheck-timing
    test: [CMD, node, -e, "fetch('http://127.0.0.1:9464/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]

x-settings: &settings
  BERTH_URL: ${BERTH_PUBLIC_URL:-http://127.0.0.1:${BERTH_PORT:-8710}}
  BERTH_DATABASE_URL: postgres://berth:${BERTH_DATABASE_PASSWORD:?run deploy/compose/make-env}@postgres/berth
  BERTH_ENCRYPTION_KEYS: ${BERTH_ENCRYPTION_KEYS:?run deploy/compose/make-env}
  # Blocks the services' network for sandboxes, even if BERTH_ALLOWED_PRIVATE_HOSTS includes it.
  BERTH_DENIED_HOSTS: ${BERTH_SUBNET:-172.29.87.0/24},${BERTH_DENIED_HOSTS:-}
  BERTH_METRICS_HOST: 0.0.0.0
  BERTH_METRICS_PORT: 9464
  BERTH_TEMPORAL_UI_URL: http://127.0.0.1:${TEMPORAL_UI_PORT:-8233}
  TEMPORAL_ADDRESS: temporal:7233
  TEMPORAL_NAMESPACE: berth

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  volumes: ["./deploy/compose/set-up-temporal.sh:/set-up-temporal.sh:ro"]

# These services exist only to build their image on the engine. They exit immediately.
x-image-build: &image-build
  pull_policy: never
  network_mode: none
  command: ["true"]

services:
  api:
    <<: *berth
    build: { context: ., dockerfile: deploy/Dockerfile }
    command: [api]
    environment:
      <<: *settings
      BERTH_API_KEY: ${BERTH_API_KEY:?run deploy/compose/make-env}
      BERTH_HOST: 0.0.0.0
      BERTH_PORT: ${BERTH_PORT:-8710}
    ports: ["127.0.0.1:${BERTH_PORT:-8710}:${BERTH_PORT:-8710}"]
    volumes: ["blobs:/data"]
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }

  worker:
    <<: *berth
    command: [worker]
    environment:
      <<: *settings
      BERTH_WORKER_HOST: worker
      DOCKER_HOST: unix:///var/run/docker.sock
    group_add: ["${DOCKER_SOCKET_GROUP:?run deploy/compose/make-env}"]
    volumes:
      - blobs:/data
      - type: bind
        source: ${DOCKER_SOCKET:-/var/run/docker.sock}
        target: /var/run/docker.sock
    depends_on:
      postgres: { condition: service_healthy }
      temporal-namespace: { condition: service_completed_successfully }
      gateway-image: { condition: service_completed_successfully }
      sandbox-image: { condition: service_completed_successfully }

  gateway-image:
    <<: *image-build
    image: berth-gateway:1
    build: { context: deploy/images, args: { PACKAGES: gateway.packages } }

  sandbox-image:
    <<: *image-build
    image: berth-sandbox:1
    build: { context: deploy/images, args: { PACKAGES: sandbox.packages } }

  postgres:
    <<: *long-running
    image: postgres:16-bookworm
    command: [postgres, -c, max_connections=200]
    shm_size: 256m
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/compose/make-env}
      BERTH_DATABASE_PASSWORD: ${BERTH_DATABASE_PASSWORD:?run deploy/compose/make-env}
      TEMPORAL_DATABASE_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run deploy/compose/make-env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *healthcheck-timing
      # Uses TCP, because the temporary server that runs databases.sql already accepts connections on the Unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]

  temporal-schema:
    <<: *temporal-tools
    command: [sh, /set-up-temporal.sh, schema]
    environment:
      SQL_PLUGIN: postgres12
      SQL_HOST: postgres
      SQL_PORT: 5432
      SQL_USER: temporal
      SQL_PASSWORD: ${TEMPORAL_DATABASE_PASSWORD:?run deploy/compose/make-env}
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    <<: *long-running
    image: temporalio/server:1.31.0
    environment:
      DB: postgres12
      DB_PORT: 5432
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DATABASE_PASSWORD:?run deploy/compose/make-env}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/tuning.yaml
      LOG_LEVEL: warn
    volumes: ["./deploy/compose/temporal-tuning.yaml:/etc/temporal/tuning.yaml:ro"]
    healthcheck:
      <<: *healthcheck-timing
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *temporal-tools
    command: [sh, /set-up-temporal.sh, namespace]
    # Connects by IP address. For a host name, the CLI also queries external DNS for a TXT record, which times out offline.
    network_mode: service:temporal
    environment:
      TEMPORAL_ADDRESS: 127.0.0.1:7233
      TEMPORAL_NAMESPACE: berth
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    <<: *long-running
    image: temporalio/ui:2.49.1
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_DEFAULT_NAMESPACE: berth
      # The UI has no authentication.
      TEMPORAL_DISABLE_WRITE_ACTIONS: "true"
    ports: ["127.0.0.1:${TEMPORAL_UI_PORT:-8233}:8080"]
    healthcheck:
      <<: *healthcheck-timing
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/healthz"]
    depends_on:
      temporal: { condition: service_healthy }

networks:
  default:
    ipam: { config: [{ subnet: "${BERTH_SUBNET:-172.29.87.0/24}" }] }

volumes:
  blobs:
  postgres:
