# The hub's roles as commit 158ff1d shipped them. Never edit these.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: workload-controller
  labels:
    app.kubernetes.io/name: tekton-syncer
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps, serviceaccounts, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [pipelinesascode.tekton.dev]
    resources: [repositories]
    verbs: [get, list, watch]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [multikueueclusters]
    verbs: [list, watch]
  - apiGroups: [tekton.dev]
    resources: [customruns]
    verbs: [list, watch]
  - apiGroups: [tekton.dev]
    resources: [customruns/status]
    verbs: [patch]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [syncer.tekton.dev]
    resources: [spokes]
    verbs: [get, create]
  - apiGroups: [syncer.tekton.dev]
    resources: [spokes/status]
    verbs: [update]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, admissionchecks, multikueueconfigs]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas, limitranges]
    verbs: [list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list, watch]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: workload-controller
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
