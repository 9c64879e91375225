# A run whose first task waits until the Secret is on the spoke.
#   kubectl create -n NAMESPACE -f pipelinerun-pre-step.yaml
apiVersion: v1
kind: Secret
metadata:
  name: pac-gitauth-pre-step
stringData:
  git-provider-token: not-a-real-token
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: pre-step
  annotations:
    pipelinesascode.tekton.dev/git-auth-secret: pac-gitauth-pre-step
  # tekton-kueue's webhook can set this label, managedBy and status for you.
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  managedBy: kueue.x-k8s.io/multikueue
  status: PipelineRunPending
  workspaces:
    - name: basic-auth
      secret:
        secretName: pac-gitauth-pre-step
  pipelineSpec:
    workspaces:
      - name: basic-auth
    tasks:
      - name: secrets
        taskRef:
          apiVersion: syncer.tekton.dev/v1alpha1
          kind: SecretSync
      - name: clone
        runAfter: [secrets]
        workspaces:
          - name: basic-auth
        taskSpec:
          workspaces:
            - name: basic-auth
          steps:
            - name: check
              image: docker.io/library/busybox:1.37
              script: test -s "$(workspaces.basic-auth.path)/git-provider-token"
