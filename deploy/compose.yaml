# A server, a worker and PostgreSQL. docs/deploying.md says what to put in `.env`.
name: purlin

x-purlin: &purlin
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    database:
      condition: service_healthy

x-storage: &storage
  PURLIN_DATABASE: postgres://purlin:${DATABASE_PASSWORD:?see docs/deploying.md}@database:5432/purlin
  PURLIN_SECRET_KEY: ${PURLIN_SECRET_KEY:?see docs/deploying.md}

services:
  server:
    <<: *purlin
    command: [server, -bind=0.0.0.0, -workers=0, -data-dir=/var/lib/purlin/data, "-url=${SERVER_URL:-http://127.0.0.1:4141}"]
    # Such as a forge's ATLANTIS_* variables, which both need.
    env_file: [{ path: purlin.env, required: false }]
    environment:
      <<: *storage
      PURLIN_ADMIN_TOKEN: ${PURLIN_ADMIN_TOKEN:?see docs/deploying.md}
    # Plain HTTP, so only for a TLS proxy on this machine.
    ports: ["127.0.0.1:4141:4141"]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:4141/readyz"]
      interval: 10s

  worker:
    <<: *purlin
    command: [worker, -data-dir=/var/lib/purlin/data]
    env_file: [{ path: purlin.env, required: false }]
    environment: *storage
    # An apply may take until -run-timeout, and is killed two minutes after that.
    stop_grace_period: 2h5m
    # At this limit the kernel kills a run's process. The second counts swap too, so there is none.
    mem_limit: ${WORKER_MEMORY:-8g}
    memswap_limit: ${WORKER_MEMORY:-8g}

  database:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: purlin
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?see docs/deploying.md}
    volumes: ["database:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, which is off while the database is being created.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=purlin]
      interval: 2s
      retries: 30

volumes:
  database:
