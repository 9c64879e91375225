apiVersion: apps/v1
kind: Deployment
metadata:
  name: workload-controller
  namespace: syncer-service
spec:
  template:
    spec:
      containers:
        - name: controller
          env:
            - name: KUEUE_NAMESPACE
              value: openshift-kueue-operator
          securityContext:
            # The constraint restricted-v2 picks a user from the namespace's range, and refuses any other.
            runAsUser: null
