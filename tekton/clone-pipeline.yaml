# Clones a private repository on whichever cluster runs it. Pipelines-as-Code users can name
# this file in the pipelinesascode.tekton.dev/pipeline annotation: see
# examples/.tekton/pull-request.yaml.
apiVersion: tekton.dev/v1
kind: Pipeline
metadata:
  name: clone
spec:
  description: Waits until the run's Secrets are on its cluster, then clones a repository.
  params:
    - name: url
      type: string
      description: The repository's HTTP or HTTPS URL.
    - name: revision
      type: string
      description: A commit, branch or tag.
    - name: depth
      type: string
      description: How many commits to fetch.
      default: "1"
    - name: image
      type: string
      description: An image with git and a shell.
      default: docker.io/alpine/git:v2.47.2
  workspaces:
    - name: source
      description: Receives the checkout.
    - name: basic-auth
      description: The git-auth Secret, with .gitconfig and .git-credentials.
  results:
    - name: commit
      description: The commit that was checked out.
      value: $(tasks.clone.results.commit)
  tasks:
    - name: secrets
      taskRef:
        apiVersion: syncer.tekton.dev/v1alpha1
        kind: SecretSync
    - name: clone
      runAfter: [secrets]
      params:
        - {name: url, value: $(params.url)}
        - {name: revision, value: $(params.revision)}
        - {name: depth, value: $(params.depth)}
        - {name: image, value: $(params.image)}
      workspaces:
        - name: source
        - name: basic-auth
      taskSpec:
        params:
          - {name: url, type: string}
          - {name: revision, type: string}
          - {name: depth, type: string}
          - {name: image, type: string}
        workspaces:
          - name: source
          - name: basic-auth
        results:
          - name: commit
        steps:
          - name: clone
            image: $(params.image)
            # Params reach the script as variables, so that a branch's name cannot become a command.
            env:
              - {name: URL, value: $(params.url)}
              - {name: REVISION, value: $(params.revision)}
              - {name: DEPTH, value: $(params.depth)}
            script: |
              #!/bin/sh
              set -eu
              # git writes to its credential store, and a Secret's volume is read-only.
              HOME=$(mktemp -d)
              export HOME
              cd "$(workspaces.basic-auth.path)"
              cat .gitconfig >"$HOME/.gitconfig"
              cat .git-credentials >"$HOME/.git-credentials"

              cd "$(workspaces.source.path)"
              git config --global --add safe.directory "$PWD"
              git init --quiet
              git fetch --depth="$DEPTH" -- "$URL" "$REVISION"
              git checkout --quiet --detach FETCH_HEAD
              git log -1 --oneline
              printf %s "$(git rev-parse HEAD)" >"$(results.commit.path)"
