# On each spoke: the settings of Kueue and tekton-kueue. These replace the ConfigMaps that the two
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
      # Leave out "pod", which is on by default. A task's pod has its run's queue label, so Kueue
      # would take it for a job of its own, and keep it from being scheduled.
      frameworks: [batch/job]
      externalFrameworks: [pipelineruns.v1.tekton.dev]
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
  # With the override on here, the spoke's Tekton would ignore every run that the hub sends.
  config.yaml: |
    queueName: pipelines
    multiKueueOverride: false
---
# Kueue 0.16 looks up the owner of a Workload, and stops handling Workloads if it may not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-pipelineruns
rules:
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-pipelineruns
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-pipelineruns}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
