# A fleet of three workers on one machine. From this folder:
#
#     docker compose up --detach --wait
#     docker compose exec console cat /secrets/token    # signs you in at http://127.0.0.1:33333
#
# docs/guides/run-in-containers.md has the rest.
name: ackwell

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-image: &image
  image: ${ACKWELL_IMAGE:-ackwell:local}
  # The service `console` builds it.
  pull_policy: never

x-worker: &worker
  <<: [*image, *confined]
  restart: unless-stopped
  # 15 seconds more than `commands.shutdown_timeout`.
  stop_grace_period: 45s
  environment:
    ACKWELL_DATABASE_URL_FILE: /secrets/database_url
    ACKWELL_AMQP_URL_FILE: /secrets/amqp_url
  volumes:
    - ./ackwell.toml:/app/ackwell.toml:ro
    - secrets:/secrets:ro
    - monitoring-secrets:/monitoring-secrets:ro
  tmpfs: [/tmp]
  depends_on:
    postgres: { condition: service_healthy }
    rabbitmq: { condition: service_healthy }
    handler: { condition: service_started }

x-after-secrets: &after-secrets
  secrets: { condition: service_completed_successfully }

services:
  # A worker like the others. Replicas cannot share a published port, so it is a service of its own.
  console:
    <<: *worker
    build:
      context: ..
      dockerfile: compose/Dockerfile
      args:
        BASE_IMAGE: ${ACKWELL_BASE_IMAGE:-debian:trixie-slim}
        RUST_IMAGE: ${ACKWELL_RUST_IMAGE:-rust:1-slim-trixie}
        PROFILE: ${ACKWELL_PROFILE:-release}
    ports: ["127.0.0.1:${ACKWELL_CONSOLE_PORT:-33333}:33333"]

  worker:
    <<: *worker
    deploy:
      replicas: 2

  handler:
    <<: *confined
    image: ${ACKWELL_PYTHON_IMAGE:-python:3-slim}
    restart: unless-stopped
    init: true
    user: "65534:65534"
    command: [python3, /handler.py, "8080", 0.0.0.0]
    volumes:
      - ../worker/examples/python/handler.py:/handler.py:ro

  # Makes up the passwords and tokens at the first start. Each service mounts only the volume with those that it needs.
  secrets:
    <<: [*image, *confined]
    user: "0:0"
    network_mode: none
    entrypoint: [sh, /secrets.sh]
    healthcheck: { disable: true }
    volumes:
      - ./secrets.sh:/secrets.sh:ro
      - secrets:/secrets
      - postgres-secrets:/postgres-secrets
      - rabbitmq-secrets:/rabbitmq-secrets
      - monitoring-secrets:/monitoring-secrets
      - grafana-secrets:/grafana-secrets

  postgres:
    image: ${ACKWELL_POSTGRES_IMAGE:-postgres:18}
    restart: unless-stopped
    stop_signal: SIGINT
    stop_grace_period: 1m
    shm_size: 256mb
    # A worker opens up to 16, so this is enough for 18 of them.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD_FILE: /postgres-secrets/password
    volumes:
      - postgres:/var/lib/postgresql
      - postgres-secrets:/postgres-secrets:ro
    healthcheck:
      # Over TCP, which the server that sets up a new database does not listen on.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      start_period: 2m
    depends_on: *after-secrets

  rabbitmq:
    image: ${ACKWELL_RABBITMQ_IMAGE:-rabbitmq:4.3-management}
    restart: unless-stopped
    stop_grace_period: 1m
    # The node's data is kept under the host's name.
    hostname: rabbitmq
    environment:
      # The image has no variable that names a file with the password.
      RABBITMQ_CONFIG_FILE: /rabbitmq-secrets/rabbitmq.conf
    ports:
      - 127.0.0.1:${ACKWELL_AMQP_PORT:-5672}:5672
      - 127.0.0.1:${ACKWELL_MANAGEMENT_PORT:-15672}:15672
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - rabbitmq-secrets:/rabbitmq-secrets:ro
    healthcheck:
      # The port opens last. rabbitmq-diagnostics would start an Erlang node for every check.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 2s
      start_period: 2m
    depends_on: *after-secrets

  prometheus:
    profiles: [monitoring]
    image: ${ACKWELL_PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    ports: ["127.0.0.1:${ACKWELL_PROMETHEUS_PORT:-9090}:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
      - monitoring-secrets:/monitoring-secrets:ro
    depends_on: *after-secrets

  grafana:
    profiles: [monitoring]
    image: ${ACKWELL_GRAFANA_IMAGE:-grafana/grafana:12.2.0}
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /grafana-secrets/password
    ports: ["127.0.0.1:${ACKWELL_GRAFANA_PORT:-3000}:3000"]
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana-secrets:/grafana-secrets:ro
    depends_on: *after-secrets

volumes:
  secrets:
  postgres-secrets:
  rabbitmq-secrets:
  monitoring-secrets:
  grafana-secrets:
  postgres:
  rabbitmq:
  prometheus:
  grafana:
