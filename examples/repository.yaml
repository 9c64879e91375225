# A Pipelines-as-Code Repository that says what its runs may take to a spoke. It serves
# pipelinerun-inline.yaml and pipelinerun-konflux.yaml.
#   kubectl apply -n NAMESPACE -f repository.yaml
apiVersion: pipelinesascode.tekton.dev/v1alpha1
kind: Repository
metadata:
  name: app
  annotations:
    # Delivered with a run that names them, in its spec or in a task from a resolver.
    syncer.tekton.dev/allow-secrets: |
      registry-pull
      registry-push
      test-*
      snyk-secret
      etc-pki-entitlement
    # A pull request from a fork gets git-auth and, of the above, only this.
    syncer.tekton.dev/fork-secrets: "registry-pull"
    # No other spoke receives anything.
    syncer.tekton.dev/clusters: "spoke-*"
spec:
  url: https://git.example.com/team/app
  git_provider:
    type: gitea
    url: https://git.example.com
    # These stay on the hub even if a glob above matches them.
    secret:
      name: provider-token
    webhook_secret:
      name: webhook-secret
