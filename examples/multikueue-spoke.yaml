# On each spoke: the queue that takes the hub's runs.
# Kueue also needs the settings in multikueue-spoke-config.yaml.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: default-flavor
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: pipelines
spec:
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [tekton.dev/pipelineruns]
      flavors:
        - name: default-flavor
          resources:
            - name: tekton.dev/pipelineruns
              nominalQuota: 500
