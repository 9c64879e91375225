apiVersion: v1
kind: ConfigMap
metadata:
  name: config-syncer
  namespace: syncer-service
data:
  git-hosts: |
    - {host: git.invalid, type: github, secret: ci/app}
    - host: lab.invalid
      type: gitlab
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  annotations:
    syncer.tekton.dev/git-token: read-only
    syncer.tekton.dev/git-token-repos: git.invalid/team/*, lab.invalid/team/app
