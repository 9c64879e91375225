apiVersion: v1
kind: ServiceAccount
metadata:
  name: workload-controller
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
