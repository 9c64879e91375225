# A Pipelines-as-Code run that takes the pre-step and the clone from tekton/clone-pipeline.yaml.
# The annotation names a file in the same repository here. It can also be a URL.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: pull-request
  annotations:
    pipelinesascode.tekton.dev/on-event: "[pull_request]"
    pipelinesascode.tekton.dev/on-target-branch: "[main]"
    pipelinesascode.tekton.dev/pipeline: tekton/clone-pipeline.yaml
  # tekton-kueue's webhook can set this label, managedBy and status for you.
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  managedBy: kueue.x-k8s.io/multikueue
  status: PipelineRunPending
  pipelineRef:
    name: clone
  params:
    - name: url
      value: "{{ repo_url }}"
    - name: revision
      value: "{{ revision }}"
  workspaces:
    - name: source
      emptyDir: {}
    - name: basic-auth
      secret:
        secretName: "{{ git_auth_secret }}"
