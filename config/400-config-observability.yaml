apiVersion: v1
kind: ConfigMap
metadata:
  name: config-observability
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
data:
  # prometheus serves /metrics on port 9090. grpc and http/protobuf push to
  # metrics-endpoint by OTLP, and none turns metrics off. Read at start.
  metrics-protocol: prometheus
