apiVersion: v1
kind: Namespace
metadata:
  name: streamseg
  labels:
    pod-security.kubernetes.io/enforce: restricted
