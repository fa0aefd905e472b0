# Headless: subscribers and Prometheus reach each worker by its own name.
apiVersion: v1
kind: Service
metadata:
  name: streamseg
spec:
  clusterIP: None
  # A worker whose disk fails is not ready, but its events and metrics are still served.
  publishNotReadyAddresses: true
  ports:
    - { name: events, port: 5557, targetPort: events }
    - { name: replay, port: 5558, targetPort: replay }
    - { name: http, port: 9464, targetPort: http }
