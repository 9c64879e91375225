# On each spoke: the account that the hub uses. It has what Kueue needs to dispatch
# PipelineRuns, and the role from config/spoke/role.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: multikueue
  namespace: kueue-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: multikueue-spoke
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [create, delete, get, list, watch, patch, update]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [get, patch, update]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [create, delete, get, list, watch]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns/status]
    verbs: [get]
  # Kueue watches each framework in multikueue-hub-config.yaml. One that you add there needs a rule here.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: multikueue-multikueue-spoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: multikueue-spoke}
subjects:
  - {kind: ServiceAccount, name: multikueue, namespace: kueue-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: multikueue-tekton-syncer-spoke
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tekton-syncer-spoke}
subjects:
  - {kind: ServiceAccount, name: multikueue, namespace: kueue-system}
