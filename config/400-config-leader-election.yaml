apiVersion: v1
kind: ConfigMap
metadata:
  name: config-leader-election
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
data:
  # Read at start. A replica that dies is replaced once its lease has run out.
  lease-duration: 12s
  renew-deadline: 8s
  retry-period: 1500ms
  # Each spoke belongs to one bucket, and each bucket has one leader. With more
  # than one (at most 10), replicas can share the spokes.
  buckets: "1"
