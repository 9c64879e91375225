# A run as Pipelines-as-Code reads it from .tekton, and its Repository.
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: build
  annotations:
    pipelinesascode.tekton.dev/on-event: "[pull_request]"
    syncer.tekton.dev/configmaps: trusted-ca
spec:
  params:
    - name: revision
      value: "{{ revision }}"
  workspaces:
    - name: basic-auth
      secret:
        secretName: "{{ git_auth_secret }}"
  pipelineSpec:
    tasks:
      - name: secrets
        taskRef:
          apiVersion: syncer.tekton.dev/v1alpha1
          kind: SecretSync
        params:
          - name: secrets
            value: [registry-push]
      - name: build
        runAfter: [secrets]
        retries: 2
        taskSpec:
          steps:
            - name: sign
              image: localhost/shell
              script: |
                echo "signing"
              env:
                - name: KEY
                  valueFrom:
                    secretKeyRef:
                      name: signing-key
                      key: key
                      optional: true
---
apiVersion: pipelinesascode.tekton.dev/v1alpha1
kind: Repository
metadata:
  name: app
  namespace: team-a
  annotations:
    syncer.tekton.dev/allow-secrets: registry-*
spec:
  url: https://git.invalid/team/app
