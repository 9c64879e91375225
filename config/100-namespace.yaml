# The names in this directory are those of openshift-pipelines/syncer-service, so that
# applying it replaces that controller in place.
apiVersion: v1
kind: Namespace
metadata:
  name: syncer-service
  labels:
    app: workload-controller
    app.kubernetes.io/name: tekton-syncer
    pod-security.kubernetes.io/enforce: restricted
