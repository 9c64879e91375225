# On the hub: the settings of Kueue and tekton-kueue. These replace the ConfigMaps that the two
# install, so merge by hand if you have changed those. Kueue reads its own only when it starts:
#   kubectl -n kueue-system rollout restart deployment kueue-controller-manager
apiVersion: v1
kind: ConfigMap
metadata:
  name: kueue-manager-config
  namespace: kueue-system
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    clientConnection: {qps: 50, burst: 100}
    controller:
      groupKindConcurrency: {Workload.kueue.x-k8s.io: 10}
    integrations:
      # Kueue watches each of these on every spoke, and gives up a spoke where one watch fails.
      # Its default list has kinds that a spoke neither has nor lets it see.
      frameworks: [batch/job]
      externalFrameworks: [pipelineruns.v1.tekton.dev]
    multiKueue:
      externalFrameworks: [{name: PipelineRun.v1.tekton.dev}]
    # Kueue does not start with a gate that it does not know, so take only those for your version.
    # featureGates:
    #   WorkloadIdentifierAnnotations: false  # from 0.18
    #   DisableWaitForPodsReady: true         # from 0.19
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: tekton-kueue-config
  namespace: tekton-kueue
data:
  # The override gives each new run to MultiKueue. Without it, the hub's Tekton would start the run.
  config.yaml: |
    queueName: pipelines
    multiKueueOverride: true
