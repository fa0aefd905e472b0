apiVersion: 1
providers:
  - name: streamseg
    type: file
    options:
      path: /etc/grafana/dashboards
