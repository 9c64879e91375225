apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://${DIR}/containerd.sock
podLogsDir: ${DIR}/logs
volumePluginDir: ${DIR}/volume-plugins
# Nothing answers there, and nothing needs a name.
clusterDNS: [127.0.0.1]
resolvConf: ""
address: ${NODE_IP}
healthzPort: 0
serializeImagePulls: false
# Only the test's network namespace can reach it.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The machine is not the kubelet's to manage.
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 4096
makeIPTablesUtilChains: false
hairpinMode: none
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: "0%"}
