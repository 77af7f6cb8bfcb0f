# Put WATCHBILL_URL and POSTGRES_PASSWORD (letters and digits) in deploy/.env, with any other settings.
# Then: docker compose up
x-watchbill: &watchbill
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  volumes: ["data:/data"]
  env_file: .env
  environment:
    WATCHBILL_URL: ${WATCHBILL_URL:?}
    DATABASE_URL: postgres://watchbill:${POSTGRES_PASSWORD:?}@postgres/watchbill
    REDIS_URL: redis://redis:6379/0
    # The proxy reaches the web process from Docker's network, and nothing else can: its port is bound to loopback.
    FORWARDED_ALLOW_IPS: "*"
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web: {<<: *watchbill, ports: ["127.0.0.1:8000:8000"]}
  worker: {<<: *watchbill, command: [worker]}
  beat: {<<: *watchbill, command: [beat]}
  follow: {<<: *watchbill, command: [follow]}
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: watchbill, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, localhost, -U, watchbill], interval: 3s}
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, ""]   # It holds only wake-ups, which the sweeps make up for.

volumes: {data: {}, postgres: {}}
