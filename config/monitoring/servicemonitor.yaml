# Needs the Prometheus Operator: kubectl apply -f config/monitoring/servicemonitor.yaml
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: workload-controller
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
spec:
  selector:
    matchLabels:
      app: workload-controller
  endpoints:
    - port: metrics
      path: /metrics
      interval: 30s
