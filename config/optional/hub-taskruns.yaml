# On the hub, optional: what the setting hub-taskruns needs. It takes Kubernetes 1.30 or later.
#
# Whoever may create a TaskRun may run a pod. So the policy comes first, and lets the controller
# write only TaskRuns that the hub's Tekton ignores and could not run. If the controller's account
# has another name or namespace, change it in the policy and in the role's binding alike.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: tekton-syncer-hub-taskruns
  labels:
    app.kubernetes.io/name: tekton-syncer
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    resourceRules:
      - apiGroups: [tekton.dev]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [taskruns, taskruns/status]
  matchConditions:
    - name: the-controller
      expression: request.userInfo.username == "system:serviceaccount:syncer-service:workload-controller"
  validations:
    - expression: has(object.spec.managedBy) && object.spec.managedBy == "syncer.tekton.dev/report"
      message: spec.managedBy must be syncer.tekton.dev/report
    - expression: >-
        !has(object.spec.taskSpec) && !(has(object.status) && has(object.status.taskSpec)) &&
        has(object.spec.taskRef) && !has(object.spec.taskRef.resolver) &&
        has(object.spec.taskRef.name) && object.spec.taskRef.name == "syncer.tekton.dev/on-spoke"
      message: it must have no task but the taskRef syncer.tekton.dev/on-spoke
    # The hub's Tekton would start the pods of a run that controls a TaskRun, whatever its managedBy.
    - expression: >-
        !has(object.metadata.ownerReferences) ||
        object.metadata.ownerReferences.all(owner, !has(owner.controller) || !owner.controller)
      message: it must have no controller
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: tekton-syncer-hub-taskruns
  labels:
    app.kubernetes.io/name: tekton-syncer
spec:
  policyName: tekton-syncer-hub-taskruns
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tekton-syncer-hub-taskruns
  labels:
    app.kubernetes.io/name: tekton-syncer
rules:
  - apiGroups: [tekton.dev]
    resources: [taskruns]
    verbs: [get, list, create]
  - apiGroups: [tekton.dev]
    resources: [taskruns/status]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tekton-syncer-hub-taskruns
  labels:
    app.kubernetes.io/name: tekton-syncer
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tekton-syncer-hub-taskruns
subjects:
  - kind: ServiceAccount
    name: workload-controller
    namespace: syncer-service
