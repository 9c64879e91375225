# A held queue admits nothing while no replica runs, so a drain takes one at a time.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: workload-controller
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app: workload-controller
