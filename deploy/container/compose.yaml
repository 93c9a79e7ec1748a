# The sensor and its console: `docker compose up -d --build`. See docs/howto/container.md.
name: rimewatch

x-shared: &shared
  image: localhost/rimewatch
  network_mode: host
  read_only: true
  cap_drop: [ALL]
  volumes: ["data:/data"]
  tmpfs: ["/tmp:size=32m,mode=1777"]
  restart: unless-stopped
  logging:
    driver: json-file
    options: {max-size: 5m}

services:
  sensor:
    <<: *shared
    build:
      context: ../..
      dockerfile: deploy/container/Containerfile
    container_name: rimewatch
    cap_add: [NET_RAW] # taken up from a file, which no-new-privileges would forbid
    stop_grace_period: 15s
    environment:
      RIMEWATCH_INTERFACE: ${RIMEWATCH_INTERFACE:-} # read at the first start only; by default the LAN side is picked
      TZ: ${TZ:-UTC}

  console:
    <<: *shared
    container_name: rimewatch-console
    command: [console]
    pull_policy: never
    depends_on: [sensor]
    security_opt: ["no-new-privileges:true"]
    healthcheck: {disable: true} # the image's is the sensor's
    environment:
      TZ: ${TZ:-UTC}

volumes:
  data:
