global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [/etc/prometheus/alerts.yml]

scrape_configs:
  - job_name: streamseg
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["streamseg:9464"]
