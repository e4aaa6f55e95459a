# The node beside Orthanc, which forwards MR studies to it and gets the reports.
# docs/deployment.md says how to start it.
name: dcenode

services:
  dcenode:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        DEVICE: ${DEVICE:-cpu}
    environment:
      DCENODE_HOST: 172.29.104.3
      DCENODE_PEERS: '["ORTHANC@172.29.104.2"]'
      DCENODE_DESTINATIONS: '["ORTHANC@172.29.104.2:4242"]'
      DCENODE_PULL: '{"address": "ORTHANC@172.29.104.2:4242"}'
      DCENODE_RETENTION: '{"days": 30, "commitment": "ORTHANC@172.29.104.2:4242"}'
    volumes:
      - dcenode-data:/var/lib/dcenode
      - dcenode-cache:/var/cache/dcenode
    networks:
      dicom:
        ipv4_address: 172.29.104.3
    restart: unless-stopped
    stop_grace_period: 60s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  orthanc:
    image: orthancteam/orthanc:25.12.3
    environment:
      ORTHANC__REGISTERED_USERS: '{"admin": "${ORTHANC_PASSWORD:?set it in deploy/.env}"}'
    volumes:
      - orthanc-data:/var/lib/orthanc/db
      - ./orthanc.json:/etc/orthanc/orthanc.json:ro
      - ./orthanc-routing.lua:/etc/orthanc-routing.lua:ro
    ports:
      - 127.0.0.1:8042:8042
      - 127.0.0.1:4242:4242
    networks:
      default:
      dicom:
        ipv4_address: 172.29.104.2
    depends_on:
      dcenode:
        condition: service_healthy
    restart: unless-stopped

networks:
  default:
  # The node knows its peers by address, so the addresses are fixed. It has no way out of here.
  dicom:
    internal: true
    ipam:
      config:
        - subnet: 172.29.104.0/29

volumes:
  dcenode-data:
  dcenode-cache:
  orthanc-data:
