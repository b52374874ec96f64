# Mosquitto, the service and simulated agents. One token guards both the broker and the API:
#
#   echo "TDSTREAM_TOKEN=$(openssl rand -hex 16)" > .env
#   docker compose up --build
name: tdstream

x-tdstream: &tdstream
  build: .
  user: "10001"
  init: true
  environment:
    TDSTREAM_TOKEN: &token ${TDSTREAM_TOKEN:?put a random TDSTREAM_TOKEN in .env, as the top of docker-compose.yml shows}
    TDSTREAM_BROKER: mqtt://tdstream@broker:1883
    TDSTREAM_BROKER_PASSWORD: *token
    TDSTREAM_URL: http://service:8300
    TDSTREAM_DATA: /data

services:
  broker:
    image: eclipse-mosquitto:2.0
    user: "1883"
    command: [sh, /mosquitto/config/start.sh]
    environment:
      TDSTREAM_TOKEN: *token
    ports:
      - 127.0.0.1:1883:1883
    volumes:
      - ./deploy/mosquitto:/mosquitto/config:ro
      - ./deploy/mosquitto/tuning.conf:/mosquitto/conf.d/tuning.conf:ro
      - queue:/mosquitto/data
    restart: unless-stopped

  service:
    <<: *tdstream
    command: [serve, --host, 0.0.0.0, --http-port, "8300"]
    ports:
      - 127.0.0.1:8300:8300
    volumes:
      - data:/data
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8300/healthz')"]
      interval: 5s
      start_period: 2m
    depends_on: [broker]
    stop_grace_period: 1m
    restart: unless-stopped

  agents:
    <<: *tdstream
    command: [simulate, gridworld, --agents, "8", --rate, "1000"]
    depends_on:
      service:
        condition: service_healthy

volumes:
  data:
  queue:
