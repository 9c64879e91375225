# In each namespace that has runs, on the hub and on every spoke:
#   kubectl apply -n NAMESPACE -f multikueue-tenant.yaml
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: pipelines
spec:
  clusterQueue: pipelines
