# The shape of a syncer-service install: its names, its selector, and its right to write Secrets.
apiVersion: v1
kind: Namespace
metadata: {name: syncer-service}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: workload-controller, namespace: syncer-service}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: workload-controller}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: workload-controller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: workload-controller}
subjects:
  - {kind: ServiceAccount, name: workload-controller, namespace: syncer-service}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: workload-controller, namespace: syncer-service}
spec:
  replicas: 1
  selector:
    matchLabels: {app: workload-controller}
  template:
    metadata:
      labels: {app: workload-controller}
    spec:
      serviceAccountName: workload-controller
      containers:
        - name: controller
          image: localhost/old-controller:latest
          imagePullPolicy: Always
          env:
            - {name: SYSTEM_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: KUEUE_NAMESPACE, value: elsewhere}
          resources:
            limits: {cpu: "1", memory: 512Mi}
