# Leases elect the leaders, and record which candidate spoke gets a held run's copies.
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: workload-controller
  namespace: syncer-service
  labels:
    app.kubernetes.io/name: tekton-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: workload-controller
subjects:
  - kind: ServiceAccount
    name: workload-controller
    namespace: syncer-service
