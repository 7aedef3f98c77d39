# `docker compose up` gives RabbitMQ 4.2, Redis, S3 and a stock Celery 5.6 worker
# on their usual ports; `--profile oldest` adds RabbitMQ 3.10 with Celery 5.2.
# `make demo` uses rabbitmq and worker, and `make test` uses tests.
name: headroom

x-rabbitmq: &rabbitmq
  healthcheck:
    test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/5672"]
    interval: 1s
    retries: 120

x-worker: &worker
  command: celery worker --include=tasks --loglevel=INFO --concurrency=2
  user: nobody
  working_dir: /app
  volumes:
    - ./integration/demo:/app:ro

services:
  rabbitmq:
    <<: *rabbitmq
    image: rabbitmq:4.2
    ports:
      - 127.0.0.1:${AMQP_PORT:-5672}:5672

  worker:
    <<: *worker
    build:
      context: integration/demo
      dockerfile_inline: |
        FROM python:3.12-slim
        RUN pip install --no-cache-dir celery==5.6.3
    environment:
      CELERY_BROKER_URL: amqp://guest:guest@rabbitmq//
      CELERY_RESULT_BACKEND: rpc://
      PYTHONPATH: /app
    depends_on:
      rabbitmq: { condition: service_healthy }

  rabbitmq-oldest:
    <<: *rabbitmq
    profiles: [oldest]
    image: rabbitmq:3.10
    ports:
      - 127.0.0.1:5673:5672

  worker-oldest:
    <<: *worker
    profiles: [oldest]
    build:
      context: integration/demo
      dockerfile_inline: |
        FROM python:3.10-slim
        RUN pip install --no-cache-dir celery==5.2.7 kombu==5.2.4
    environment:
      CELERY_BROKER_URL: amqp://guest:guest@rabbitmq-oldest//
      CELERY_RESULT_BACKEND: rpc://
      PYTHONPATH: /app
    depends_on:
      rabbitmq-oldest: { condition: service_healthy }

  redis:
    image: redis:8
    ports:
      - 127.0.0.1:6379:6379

  seaweedfs:
    image: chrislusf/seaweedfs:4.18
    command: server -s3
    environment:
      AWS_ACCESS_KEY_ID: headroom
      AWS_SECRET_ACCESS_KEY: headroom-secret
    ports:
      - 127.0.0.1:8333:8333

  # The tests kill brokers and start dozens of workers, so they run their own
  # inside this container, exactly as they do without Docker.
  tests:
    profiles: [tests]
    platform: linux/amd64
    build:
      context: scripts
      dockerfile_inline: |
        FROM golang:1.26-bookworm
        COPY --from=mambaorg/micromamba:latest /bin/micromamba /usr/local/bin/
    # A copy, so that root leaves no files in the checkout.
    command: [sh, -c, "cp -R /checkout /src && make -C /src test"]
    init: true
    environment:
      HEADROOM_SETUP: conda
      HEADROOM_SOAK: ${HEADROOM_SOAK:-}
      GOMODCACHE: /root/.cache/go-mod
      MAMBA_ROOT_PREFIX: /root/.cache/mamba
    volumes:
      - .:/checkout:ro
      - cache:/root/.cache

volumes:
  cache:
