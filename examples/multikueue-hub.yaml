# On the hub: a queue whose runs MultiKueue sends to the spokes in multikueue-clusters.yaml.
#
# Kueue's own configuration has to name PipelineRuns. The second setting is for the hub alone.
#   integrations: {externalFrameworks: [pipelineruns.v1.tekton.dev]}
#   multiKueue: {externalFrameworks: [{name: PipelineRun.v1.tekton.dev}]}
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: default-flavor
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: multikueue
spec:
  controllerName: kueue.x-k8s.io/multikueue
  parameters:
    apiGroup: kueue.x-k8s.io
    kind: MultiKueueConfig
    name: spokes
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: pipelines
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: multikueue
  resourceGroups:
    # tekton-kueue counts each run as one of these.
    - coveredResources: [tekton.dev/pipelineruns]
      flavors:
        - name: default-flavor
          resources:
            - name: tekton.dev/pipelineruns
              nominalQuota: 1000
