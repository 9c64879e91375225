# Kueue reads the profiles in its own namespace. Change it here if that is not kueue-system.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tekton-syncer-profiles
  namespace: kueue-system
  labels:
    app.kubernetes.io/name: tekton-syncer
rules:
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tekton-syncer-profiles
  namespace: kueue-system
  labels:
    app.kubernetes.io/name: tekton-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tekton-syncer-profiles
subjects:
  - kind: ServiceAccount
    name: workload-controller
    namespace: syncer-service
