# A centre, and one sensor that follows a folder of logs. From this folder:
#
#   export LOGS=/var/log/zeek FLOWSIEVE_TOKEN=$(openssl rand -hex 24)
#   docker compose run --rm --build centre sensor add edge-1 --data /data -o /credentials/edge-1.creds
#   docker compose up -d
#
# The console is then at http://localhost:8480/. The logs must be readable by user 65532.
name: flowsieve

x-flowsieve: &flowsieve
  image: flowsieve
  pull_policy: never
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 1m

services:
  centre:
    <<: *flowsieve
    build: {context: .., dockerfile: deploy/Dockerfile}
    # The console is plain HTTP, so it is published on the host's loopback only.
    command: [serve, --data, /data, --listen, ":8480", --insecure, --nats-listen, ":4222"]
    environment:
      FLOWSIEVE_TOKEN: ${FLOWSIEVE_TOKEN:?set FLOWSIEVE_TOKEN to the console's token}
      TMPDIR: /data
    ports:
      - 127.0.0.1:8480:8480
      # - 4222:4222  # for sensors on other machines
    volumes: ["centre:/data", "credentials:/credentials"]

  sensor:
    <<: *flowsieve
    command: [sensor, --data, /data, --nats, "nats://centre:4222", --credentials, /credentials/edge-1.creds, --watch, /logs]
    environment:
      TMPDIR: /data
    depends_on: [centre]
    volumes: ["sensor:/data", "credentials:/credentials:ro", "${LOGS:?set LOGS to a folder of flow logs}:/logs:ro"]

volumes: {centre: {}, sensor: {}, credentials: {}}
