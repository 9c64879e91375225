# On each spoke: the hold. A run in a ClusterQueue that lists this check is created on the
# spoke only once its copies are there.
#
# Start tekton-syncer first. It marks the check Active, and until then Kueue admits nothing
# through a queue that lists it.
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata:
  name: syncer-hold
spec:
  controllerName: syncer.tekton.dev/hold
---
# A second queue, to try the hold on some runs: point a LocalQueue on the spoke at it.
# To hold every run, add admissionChecksStrategy to the queue that you already have.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: pipelines-held
spec:
  namespaceSelector: {}
  admissionChecksStrategy:
    admissionChecks:
      - name: syncer-hold
  resourceGroups:
    - coveredResources: [tekton.dev/pipelineruns]
      flavors:
        - name: default-flavor
          resources:
            - name: tekton.dev/pipelineruns
              nominalQuota: 500
