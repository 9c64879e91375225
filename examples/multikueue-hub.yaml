# On the hub: a queue whose runs MultiKueue sends to the spokes in multikueue-clusters.yaml.
# Kueue also needs the settings in multikueue-hub-config.yaml.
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
---
# Kueue's own role has nothing on Tekton. It reads a run to make the twin, and copies the twin's status back.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kueue-pipelineruns
rules:
  - apiGroups: [tekton.dev]
    resources: [pipelineruns]
    verbs: [get, list, watch, patch, update]
  - apiGroups: [tekton.dev]
    resources: [pipelineruns/status]
    verbs: [get, patch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kueue-pipelineruns
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-pipelineruns}
subjects:
  - {kind: ServiceAccount, name: kueue-controller-manager, namespace: kueue-system}
