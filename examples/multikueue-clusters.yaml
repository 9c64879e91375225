# On the hub: the spokes. Each has a Secret in Kueue's namespace with a kubeconfig for the
# account in multikueue-spoke-access.yaml. tekton-syncer reads the same Secret.
#   kubectl -n kueue-system create secret generic spoke-1 --from-file=kubeconfig=spoke-1.kubeconfig
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueCluster
metadata:
  name: spoke-1
spec:
  clusterSource:
    kubeConfig:
      locationType: Secret
      location: spoke-1
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: MultiKueueConfig
metadata:
  name: spokes
spec:
  clusters: [spoke-1]
