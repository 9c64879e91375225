# The hub, with your image and your settings. An upgrade changes the base and the tag, and keeps the rest.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../config
images:
  - name: ko://github.com/tekton-syncer/tekton-syncer/cmd/controller
    newName: registry.example.com/you/tekton-syncer
    newTag: v1
patches:
  - path: settings.yaml
  - path: deployment.yaml
