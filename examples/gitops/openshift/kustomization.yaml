# The hub on OpenShift, beside the syncer-service that the Tekton operator runs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../config
images:
  - name: ko://github.com/tekton-syncer/tekton-syncer/cmd/controller
    newName: registry.example.com/you/tekton-syncer
    newTag: v1
patches:
  - path: deployment.yaml
  # The operator's ClusterRole and ClusterRoleBinding have these names too.
  - target: {kind: ClusterRole, name: workload-controller}
    options: {allowNameChange: true}
    patch: |
      - {op: replace, path: /metadata/name, value: tekton-syncer}
  - target: {kind: ClusterRoleBinding, name: workload-controller}
    options: {allowNameChange: true}
    patch: |
      - {op: replace, path: /metadata/name, value: tekton-syncer}
      - {op: replace, path: /roleRef/name, value: tekton-syncer}
