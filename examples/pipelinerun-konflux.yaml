# A run shaped like a Konflux build. Every task comes through the bundles resolver, and the hub
# looks into each. They mount snyk-secret, etc-pki-entitlement and trusted-ca by the defaults of
# their params, and repository.yaml permits the two Secrets. The push Secret travels because the
# account links it.
#
# Point the param `catalog` at a registry that has these tasks. The run has no pre-step: give
# the spoke's queue the hold (multikueue-hold.yaml), so that the account is there first.
#   kubectl create -n NAMESPACE -f pipelinerun-konflux.yaml
apiVersion: v1
kind: Secret
metadata:
  name: pac-gitauth-konflux
stringData:
  git-provider-token: not-a-real-token
---
apiVersion: v1
kind: Secret
metadata:
  name: image-push
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {"registry.example.com": {"username": "push", "password": "not-a-real-token"}}}'
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: build-pipeline-app
secrets:
  - name: image-push
imagePullSecrets:
  - name: image-push
---
apiVersion: v1
kind: Secret
metadata:
  name: snyk-secret
stringData:
  snyk_token: not-a-real-token
---
apiVersion: v1
kind: Secret
metadata:
  name: etc-pki-entitlement
stringData:
  entitlement-key.pem: not-a-real-token
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: trusted-ca
data:
  ca-bundle.crt: not-a-real-certificate
---
apiVersion: tekton.dev/v1
kind: PipelineRun
metadata:
  name: konflux
  annotations:
    # Pipelines-as-Code sets these two.
    pipelinesascode.tekton.dev/repository: app
    pipelinesascode.tekton.dev/git-auth-secret: pac-gitauth-konflux
  # tekton-kueue's webhook can set this label, managedBy and status for you.
  labels:
    kueue.x-k8s.io/queue-name: pipelines
spec:
  managedBy: kueue.x-k8s.io/multikueue
  status: PipelineRunPending
  params:
    - name: catalog
      value: registry.example.com/catalog
  taskRunTemplate:
    serviceAccountName: build-pipeline-app
  workspaces:
    - name: git-auth
      secret:
        secretName: pac-gitauth-konflux
  pipelineSpec:
    params:
      - name: catalog
      - name: skip-checks
        default: "false"
    workspaces:
      - name: git-auth
    tasks:
      - name: init
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-init:0.1"}
            - {name: name, value: init}
            - {name: kind, value: task}
      - name: git-clone
        runAfter: [init]
        workspaces: [{name: git-auth}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-git-clone:0.1"}
            - {name: name, value: git-clone}
            - {name: kind, value: task}
      - name: prefetch-dependencies
        runAfter: [git-clone]
        workspaces: [{name: git-auth}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-prefetch-dependencies:0.1"}
            - {name: name, value: prefetch-dependencies}
            - {name: kind, value: task}
      - name: buildah
        runAfter: [prefetch-dependencies]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-buildah:0.1"}
            - {name: name, value: buildah}
            - {name: kind, value: task}
      - name: build-image-index
        runAfter: [buildah]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-build-image-index:0.1"}
            - {name: name, value: build-image-index}
            - {name: kind, value: task}
      - name: source-build
        runAfter: [build-image-index]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-source-build:0.1"}
            - {name: name, value: source-build}
            - {name: kind, value: task}
      - name: apply-tags
        runAfter: [build-image-index]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-apply-tags:0.1"}
            - {name: name, value: apply-tags}
            - {name: kind, value: task}
      - name: push-dockerfile
        runAfter: [build-image-index]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-push-dockerfile:0.1"}
            - {name: name, value: push-dockerfile}
            - {name: kind, value: task}
      - name: deprecated-image-check
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-deprecated-image-check:0.1"}
            - {name: name, value: deprecated-image-check}
            - {name: kind, value: task}
      - name: clair-scan
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-clair-scan:0.1"}
            - {name: name, value: clair-scan}
            - {name: kind, value: task}
      - name: ecosystem-cert-preflight-checks
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-ecosystem-cert-preflight-checks:0.1"}
            - {name: name, value: ecosystem-cert-preflight-checks}
            - {name: kind, value: task}
      - name: clamav-scan
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-clamav-scan:0.1"}
            - {name: name, value: clamav-scan}
            - {name: kind, value: task}
      - name: rpms-signature-scan
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-rpms-signature-scan:0.1"}
            - {name: name, value: rpms-signature-scan}
            - {name: kind, value: task}
      - name: sast-snyk-check
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-sast-snyk-check:0.1"}
            - {name: name, value: sast-snyk-check}
            - {name: kind, value: task}
      - name: sast-coverity-check
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-sast-coverity-check:0.1"}
            - {name: name, value: sast-coverity-check}
            - {name: kind, value: task}
      - name: sast-shell-check
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-sast-shell-check:0.1"}
            - {name: name, value: sast-shell-check}
            - {name: kind, value: task}
      - name: sast-unicode-check
        runAfter: [build-image-index]
        when: [{input: $(params.skip-checks), operator: in, values: ["false"]}]
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-sast-unicode-check:0.1"}
            - {name: name, value: sast-unicode-check}
            - {name: kind, value: task}
    finally:
      - name: show-sbom
        taskRef:
          resolver: bundles
          params:
            - {name: bundle, value: "$(params.catalog)/task-show-sbom:0.1"}
            - {name: name, value: show-sbom}
            - {name: kind, value: task}
