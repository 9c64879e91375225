# What Kueue's configuration has under multiKueue.clusterProfile. This one is Open Cluster Management's.
credentialsProviders:
  - name: open-cluster-management
    execConfig:
      apiVersion: client.authentication.k8s.io/v1
      command: /plugins/cp-creds
      args: [--managed-serviceaccount=multikueue]
      provideClusterInfo: true
      # The plugin would otherwise look for the token in the controller's namespace.
      env: [{name: NAMESPACE, value: kueue-system}]
