# A stack to try things on: docker compose -f deploy/compose/compose.yaml up --build
name: streamjobs

x-streamjobs: &streamjobs
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["./job.toml:/etc/streamjobs/job.toml:ro", "./baskets.py:/etc/streamjobs/baskets.py:ro"]
  restart: on-failure
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,STACK://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,STACK://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,STACK:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: STACK
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck: # healthy once the input topic exists
      test: >-
        /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:19092
        --create --if-not-exists --topic baskets --partitions 2
      start_period: 2m
      interval: 30s

  worker:
    <<: *streamjobs
    ports: ["127.0.0.1:6066:6066"]
    environment:
      STREAMJOBS_HTTP__TOKEN: ${STREAMJOBS_HTTP__TOKEN:-}
    stop_grace_period: 1m

  producer:
    <<: *streamjobs
    working_dir: /etc/streamjobs
    init: true
    entrypoint: [with-kernels, sh, -c]
    command: ["python baskets.py | streamjobs produce job.toml - --file-format jsonl --rate 500"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/files/rules.yaml:/etc/prometheus/rules.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment: # anyone may look, and nobody can log in
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/streamjobs.json
    volumes:
      - ./datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ../helm/files/dashboard.json:/etc/grafana/streamjobs.json:ro
