# Make the two files in secrets/ first: see docs/guides/deploy.md.
name: streamseg

x-confined: &confined
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  logging: { driver: local } # it rotates

services:
  streamseg:
    <<: *confined
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    ports:
      - 127.0.0.1:5557:5557
      - 127.0.0.1:5558:5558
      - 127.0.0.1:9464:9464
    volumes:
      - ./config:/etc/streamseg:ro # a directory, so that a reload sees a file that an editor has replaced
      - state:/var/lib/streamseg
    secrets: [token]
    stop_grace_period: 30s

  camera:
    <<: *confined
    image: bluenviron/mediamtx:1.17.1-ffmpeg
    user: "65534:65534"
    volumes:
      - ./camera.yml:/mediamtx.yml:ro

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.16.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    secrets: [token]

  grafana:
    <<: *confined
    image: grafana/grafana:13.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/streamseg.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasources.yml:/etc/grafana/provisioning/datasources/streamseg.yml:ro
      - ./grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/streamseg.yml:ro
      - ../monitoring/dashboard.json:/etc/grafana/dashboards/streamseg.json:ro
      - grafana:/var/lib/grafana
    secrets: [grafana-password]

volumes:
  state:
  prometheus:
  grafana:

secrets:
  token: { file: secrets/token }
  grafana-password: { file: secrets/grafana-password }
