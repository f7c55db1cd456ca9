# A test network: RabbitMQ and three parties with made-up data. See docs/operations.md.
#
#   docker compose up -d             start it; the first start makes the keys and passwords
#   docker compose run --rm verify   plan, approve, remove, and compare with the known answer
#   docker compose down -v           remove it, keys and all
#
# The clinic approves its removals. To do that yourself, before `verify`:
#
#   docker compose exec bank twinless run customers    makes a plan, and prints its RUN
#   docker compose exec clinic twinless approve RUN
#   docker compose exec bank twinless run customers    removes the approved rows

name: twinless

x-twinless: &twinless
  build: { context: ., target: twinless }
  environment:
    BROKER: broker:5672
    MONITOR: 127.0.0.1:9464
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-party: &party
  <<: *twinless
  command: [serve]
  depends_on:
    broker: { condition: service_healthy }
  healthcheck:
    test: [CMD, twinless, sandbox, health]
    interval: 10s
    timeout: 10s
    start_period: 30s
  restart: unless-stopped
  stop_grace_period: 30s

services:
  # It writes to every volume, so it has no network, and it ends before the others start.
  prepare:
    <<: *twinless
    command: [sandbox, prepare, --dir, /sandbox]
    network_mode: none
    volumes:
      - bank:/sandbox/bank
      - shop:/sandbox/shop
      - clinic:/sandbox/clinic
      - definitions:/sandbox/broker

  broker:
    build: { context: ., target: broker }
    # RabbitMQ files its data under the host's name.
    hostname: broker
    # A health check run by root could leave an Erlang cookie that the server cannot read.
    user: rabbitmq
    depends_on:
      prepare: { condition: service_completed_successfully }
    volumes:
      - definitions:/etc/rabbitmq/twinless:ro
      - queues:/var/lib/rabbitmq
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_listener, "5672"]
      interval: 10s
      timeout: 20s
      start_period: 90s
    restart: unless-stopped

  bank:
    <<: *party
    working_dir: /sandbox/bank
    volumes: ["bank:/sandbox/bank"]

  shop:
    <<: *party
    working_dir: /sandbox/shop
    volumes: ["shop:/sandbox/shop"]

  clinic:
    <<: *party
    working_dir: /sandbox/clinic
    volumes: ["clinic:/sandbox/clinic"]

  # The examiner: it runs the job as the bank, approves as the clinic, and reads all the outputs.
  verify:
    <<: *twinless
    profiles: [verify]
    command: [sandbox, verify, --dir, /sandbox]
    depends_on:
      bank: { condition: service_healthy }
      shop: { condition: service_healthy }
      clinic: { condition: service_healthy }
    volumes:
      - bank:/sandbox/bank:ro
      - shop:/sandbox/shop:ro
      - clinic:/sandbox/clinic:ro

networks:
  default:
    internal: true

volumes:
  bank:
  shop:
  clinic:
  definitions:
  queues:
