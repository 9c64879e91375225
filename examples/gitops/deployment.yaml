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
              value: kueue-system
