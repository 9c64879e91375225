# A run that knows nothing of tekton-syncer, with a Secret like the one Pipelines-as-Code makes.
# The copy arrives just after the run does, or before it if the spoke's queue has the hold.
#   kubectl create -n NAMESPACE -f pipelinerun.yaml
apiVersion: v1
kind: Secret
metadata:
  name: pac-gitauth-plain
stringData:
  git-provider-token: not-a-real-token
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: plain
  annotations:
    pipelinesascode.tekton.dev/git-auth-secret: pac-gitauth-plain
  # tekton-kueue's webhook can set this label, managedBy and status for you.
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  managedBy: kueue.x-k8s.io/multikueue
  status: PipelineRunPending
  workspaces:
    - name: basic-auth
      secret:
        secretName: pac-gitauth-plain
  pipelineSpec:
    workspaces:
      - name: basic-auth
    tasks:
      - name: clone
        workspaces:
          - name: basic-auth
        taskSpec:
          workspaces:
            - name: basic-auth
          steps:
            - name: check
              image: docker.io/library/busybox:1.37
              script: test -s "$(workspaces.basic-auth.path)/git-provider-token"
