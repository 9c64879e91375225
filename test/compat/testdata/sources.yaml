# What each namespace of the test holds on the hub.
{apiVersion: v1, kind: Secret, metadata: {name: push, labels: {team: a}}, stringData: {key: one}}
---
{apiVersion: v1, kind: Secret, metadata: {name: signing}, stringData: {key: one}}
---
apiVersion: v1
kind: Secret
metadata: {name: pull}
type: kubernetes.io/dockerconfigjson
stringData: {.dockerconfigjson: '{"auths": {}}'}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ca}, data: {key: one}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: builder}, secrets: [{name: signing}]}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: pipeline}, secrets: [{name: push}], imagePullSecrets: [{name: pull}]}
---
{apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {services: "3"}}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: limits}, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Gi}}]}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}, policyTypes: [Ingress]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: runner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pipeline-runner}
subjects: [{kind: ServiceAccount, name: default}]
