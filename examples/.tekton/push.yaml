# A Pipelines-as-Code run with the pre-step. Copy it to .tekton/ in your repository.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: push
  annotations:
    pipelinesascode.tekton.dev/on-event: "[push]"
    pipelinesascode.tekton.dev/on-target-branch: "[main]"
  # tekton-kueue's webhook can set this label, managedBy and status for you.
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  managedBy: kueue.x-k8s.io/multikueue
  status: PipelineRunPending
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
  pipelineSpec:
    params:
      - name: url
      - name: revision
    workspaces:
      - name: source
      - name: basic-auth
    tasks:
      # The pre-step passes once the git-auth Secret is on the cluster that has the run.
      - name: secrets
        taskRef:
          apiVersion: syncer.tekton.dev/v1alpha1
          kind: SecretSync
      - name: clone
        runAfter: [secrets]
        workspaces:
          - name: source
          - name: basic-auth
        taskSpec:
          workspaces:
            - name: source
            - name: basic-auth
          steps:
            - name: clone
              image: docker.io/alpine/git:v2.47.2
              env:
                - name: URL
                  value: $(params.url)
                - name: REVISION
                  value: $(params.revision)
              script: |
                #!/bin/sh
                set -eu
                HOME=$(mktemp -d)
                export HOME
                cd "$(workspaces.basic-auth.path)"
                cat .gitconfig >"$HOME/.gitconfig"
                cat .git-credentials >"$HOME/.git-credentials"

                cd "$(workspaces.source.path)"
                git config --global --add safe.directory "$PWD"
                git init --quiet
                git fetch --depth=1 -- "$URL" "$REVISION"
                git checkout --quiet --detach FETCH_HEAD
                git log -1 --oneline
