# Orthanc as the PACS, forwarding every CT and MR series to Habitus and storing the results.
#   ORTHANC_PASSWORD=... docker compose -f deploy/compose.yaml up --build -d
# Every port is published on this machine's loopback only.
name: habitus

services:
  habitus:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    init: true
    restart: unless-stopped
    # Longer than drain_seconds.
    stop_grace_period: 60s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes:
      - habitus:/data
      - ./compose/habitus.toml:/etc/habitus/habitus.toml:ro
    ports:
      - "127.0.0.1:8104:8104"

  orthanc:
    image: jodogne/orthanc:${ORTHANC_VERSION:-latest}
    entrypoint: [Orthanc, /etc/orthanc-habitus/orthanc.json]
    restart: unless-stopped
    depends_on:
      habitus:
        condition: service_healthy
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?choose a password for Orthanc's user admin}
    volumes:
      - orthanc:/var/lib/orthanc/db
      - ./compose/orthanc.json:/etc/orthanc-habitus/orthanc.json:ro
      - ./compose/forward.lua:/etc/orthanc-habitus/forward.lua:ro
    ports:
      - "127.0.0.1:4242:4242"
      - "127.0.0.1:8042:8042"
    networks:
      default:
        # The address on the allow-list in compose/habitus.toml.
        ipv4_address: 172.30.104.10

networks:
  default:
    ipam:
      config:
        - subnet: 172.30.104.0/24

volumes:
  habitus:
  orthanc:
