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
            - name: CLUSTER_PROFILE_PROVIDERS
              value: /providers/providers.yaml
          volumeMounts:
            - {name: providers, mountPath: /providers, readOnly: true}
            - {name: plugins, mountPath: /plugins, readOnly: true}
      volumes:
        - name: providers
          configMap: {name: cluster-profile-providers}
        # Bring the plugin in as Kueue's pod does. Without image volumes, have an init container copy it to an emptyDir.
        - name: plugins
          image: {reference: registry.example.com/you/cp-creds:v1}
