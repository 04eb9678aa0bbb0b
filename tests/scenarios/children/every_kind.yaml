# Each writable kind of Kubernetes: an object, and merge patches that change a field and then drop one.
# The fields are chosen to be awkward: immutable, defaulted from another, or kept by the server.
- kind: v1/ConfigMap
  create: { immutable: true, data: { a: one, b: two } }
  change: { data: { a: three } }
  drop: { immutable: null }
- kind: v1/Endpoints
  create: { subsets: [{ addresses: [{ ip: 192.0.2.1 }], ports: [{ port: 80 }] }] }
  change: { subsets: [{ addresses: [{ ip: 192.0.2.3 }, { ip: 192.0.2.2 }], ports: [{ port: 81 }] }] }
  drop: { subsets: null }
- kind: v1/Event
  create: { involvedObject: { kind: Pod, name: a, namespace: default }, reason: One, message: text }
  change: { reason: Two }
  drop: { message: null }
- kind: v1/LimitRange
  create: { spec: { limits: [{ type: Container, max: { example.com/a: 4 }, min: { example.com/a: 0 } }] } }
  change: { spec: { limits: [{ type: PersistentVolumeClaim, max: { storage: 9000Mi }, min: { storage: 1 } }] } }
  drop: { spec: { limits: [{ type: PersistentVolumeClaim, max: { storage: 9000Mi } }] } }
- kind: v1/Namespace
  create: { metadata: { labels: { a: one, b: two } } }
  change: { metadata: { labels: { a: three } } }
  drop: { metadata: { labels: null } }
- kind: v1/Node
  create: { spec: { podCIDR: 10.9.0.0/24, unschedulable: true } }
  change: { spec: { podCIDR: 10.9.1.0/24 } }
  drop: { spec: { podCIDR: null } }
- kind: v1/PersistentVolumeClaim
  create: { spec: { accessModes: [ReadWriteOnce], storageClassName: a, volumeMode: Block, resources: { requests: { storage: 1Gi } } } }
  change: { spec: { storageClassName: b } }
  drop: { spec: { volumeMode: null } }
- kind: v1/PersistentVolume
  create: { spec: { accessModes: [ReadWriteOnce], capacity: { storage: 1Gi }, hostPath: { path: /a }, persistentVolumeReclaimPolicy: Delete } }
  change: { spec: { hostPath: { path: /b } } }
  drop: { spec: { persistentVolumeReclaimPolicy: null } }
- kind: v1/Pod
  create:
    spec:
      automountServiceAccountToken: false
      activeDeadlineSeconds: 9000
      # With a limit of its own, it gets none from the LimitRange above, which exists for only part of the time.
      containers: [{ name: a, image: "a:1", resources: { limits: { example.com/a: 1 } } }]
  change: { spec: { containers: [{ name: a, image: "a:2", args: [b], resources: { limits: { example.com/a: 1 } } }] } }
  drop: { spec: { activeDeadlineSeconds: null } }
- kind: v1/PodTemplate
  create: { template: { spec: { serviceAccountName: a, containers: [{ name: a, image: "a:1" }] } } }
  change: { template: { spec: { containers: [{ name: a, image: "a:latest" }] } } }
  drop: { template: { spec: { serviceAccountName: null } } }
- kind: v1/ReplicationController
  create: { spec: { replicas: 0, template: { metadata: { labels: { rc: a } }, spec: { containers: [{ name: a, image: "a:1" }] } } } }
  change: { spec: { template: { metadata: { labels: { rc: b } } } } }
  drop: { spec: { replicas: null } }
- kind: v1/ResourceQuota
  create: { spec: { hard: { pods: 900 }, scopes: [Terminating] } }
  change: { spec: { scopes: [NotBestEffort] } }
  drop: { spec: { scopes: null } }
- kind: v1/Secret
  create: { type: example.com/a, stringData: { a: first-value, b: second-value } }
  change: { type: example.com/b }
  drop: { stringData: { b: null } }
- kind: v1/ServiceAccount
  create: { automountServiceAccountToken: false, imagePullSecrets: [{ name: a }] }
  change: { imagePullSecrets: [{ name: b }] }
  drop: { automountServiceAccountToken: null }
- kind: v1/Service
  create: { spec: { type: LoadBalancer, externalTrafficPolicy: Local, sessionAffinity: ClientIP, ports: [{ name: a, port: 80 }] } }
  change: { spec: { type: ClusterIP, externalTrafficPolicy: null, ports: [{ name: a, port: 81 }] } }
  drop: { spec: { sessionAffinity: null } }
- kind: admissionregistration.k8s.io/v1/MutatingWebhookConfiguration
  create: &webhook
    webhooks: [{ name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 3, clientConfig: { service: { name: a, namespace: default } } }]
  change: &webhook-changed
    webhooks: [{ name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, timeoutSeconds: 3, clientConfig: { url: "https://127.0.0.1:1" } }]
  drop: &webhook-dropped
    webhooks: [{ name: a.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: { url: "https://127.0.0.1:1" } }]
- kind: admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration
  create: *webhook
  change: *webhook-changed
  drop: *webhook-dropped
- kind: admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy
  create:
    spec:
      failurePolicy: Ignore
      matchConstraints: { resourceRules: [{ apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [as] }] }
      validations: [{ expression: "true" }]
  change: { spec: { validations: [{ expression: "1 == 1" }] } }
  drop: { spec: { failurePolicy: null } }
- kind: admissionregistration.k8s.io/v1/ValidatingAdmissionPolicyBinding
  create: { spec: { policyName: a, validationActions: [Warn], matchResources: { matchPolicy: Exact } } }
  change: { spec: { validationActions: [Audit] } }
  drop: { spec: { matchResources: null } }
- kind: apiextensions.k8s.io/v1/CustomResourceDefinition
  create:
    metadata: { name: ones.example.com }
    spec:
      group: example.com
      scope: Namespaced
      names: { kind: One, plural: ones, shortNames: [uno] }
      versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
  change: { spec: { scope: Cluster } }
  drop: { spec: { names: { shortNames: null } } }
  rename: { metadata: { name: twos.example.com }, spec: { names: { kind: Two, plural: twos } } }
- kind: apiregistration.k8s.io/v1/APIService
  create: { metadata: { name: v1.a.example.com, labels: { a: b } }, spec: { group: a.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1 } }
  change: { spec: { versionPriority: 2 } }
  drop: { metadata: { labels: null } }
  rename: { metadata: { name: v2.a.example.com }, spec: { version: v2 } }
- kind: apps/v1/ControllerRevision
  create: { revision: 1, data: { a: 1, b: 2 } }
  change: { revision: 2 }
  drop: { data: { b: null } }
- kind: apps/v1/DaemonSet
  create:
    spec:
      selector: { matchLabels: { daemon: a } }
      template: { metadata: { labels: { daemon: a } }, spec: { nodeSelector: { a: b }, serviceAccountName: a, containers: [{ name: a, image: "a:1" }] } }
  change: { spec: { updateStrategy: { type: OnDelete } } }
  drop: { spec: { template: { spec: { serviceAccountName: null } } } }
- kind: apps/v1/Deployment
  create:
    spec:
      replicas: 0
      selector: { matchLabels: { deployment: a } }
      template: { metadata: { labels: { deployment: a } }, spec: { containers: [{ name: a, image: a }] } }
  change: { spec: { strategy: { type: Recreate }, template: { spec: { containers: [{ name: a, image: "a:1" }] } } } }
  drop: { spec: { strategy: null } }
- kind: apps/v1/ReplicaSet
  create:
    spec:
      replicas: 0
      selector: { matchLabels: { set: a } }
      template: { metadata: { labels: { set: a } }, spec: { containers: [{ name: a, image: "a:1" }] } }
  change: { spec: { selector: { matchLabels: { set: b } }, template: { metadata: { labels: { set: b } } } } }
  drop: { spec: { replicas: null } }
- kind: apps/v1/StatefulSet
  create:
    spec:
      replicas: 0
      podManagementPolicy: Parallel
      selector: { matchLabels: { stateful: a } }
      template: { metadata: { labels: { stateful: a } }, spec: { containers: [{ name: a, image: "a:1" }] } }
  change: { spec: { updateStrategy: { type: OnDelete } } }
  drop: { spec: { podManagementPolicy: null } }
- kind: autoscaling/v2/HorizontalPodAutoscaler
  create:
    spec:
      scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: a }
      maxReplicas: 3
      behavior: { scaleDown: { selectPolicy: Min } }
  change: { spec: { metrics: [{ type: Resource, resource: { name: memory, target: { type: AverageValue, averageValue: 1024Mi } } }] } }
  drop: { spec: { behavior: null, metrics: null } }
- kind: batch/v1/CronJob
  create:
    spec:
      schedule: 0 0 1 1 *
      concurrencyPolicy: Forbid
      jobTemplate: { spec: { template: { spec: { restartPolicy: Never, serviceAccountName: a, containers: [{ name: a, image: "a:1" }] } } } }
  change: { spec: { jobTemplate: { spec: { template: { spec: { containers: [{ name: a, image: a }] } } } } } }
  drop: { spec: { concurrencyPolicy: null, jobTemplate: { spec: { template: { spec: { serviceAccountName: null } } } } } }
- kind: batch/v1/Job
  create: { spec: { suspend: true, completions: 2, template: { spec: { restartPolicy: Never, containers: [{ name: a, image: "a:1" }] } } } }
  change: { spec: { template: { spec: { containers: [{ name: a, image: "a:2" }] } } } }
  drop: { spec: { completions: null } }
- kind: certificates.k8s.io/v1/CertificateSigningRequest
  create: { spec: { signerName: example.com/a, usages: [client auth], expirationSeconds: 900, request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHTE1EOENBUUF3RERFS01BZ0dBMVVFQXd3QllUQXFNQVVHQXl0bGNBTWhBTUFLVmw1ZGE5bnJVWExpVE80QwpSbHJnQ0tmanRmZHNHL24rTzM1blhuMjlvQUF3QlFZREsyVndBMEVBTmdDUmdGOXpKcjd5Y2JkdFprTXlyUE5LCm5CdnpjM0YweVJJWVNuSGs1eHNBQlBacE9kNTBRMUV1b3kxLzhUajNMQkZMbkVjZEF6YVhwOHB2aTFkRURnPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg== } }
  change: { spec: { signerName: example.com/b } }
  drop: { spec: { expirationSeconds: null } }
- kind: coordination.k8s.io/v1/Lease
  create: { spec: { holderIdentity: a, leaseDurationSeconds: 5 } }
  change: { spec: { holderIdentity: b } }
  drop: { spec: { leaseDurationSeconds: null } }
- kind: discovery.k8s.io/v1/EndpointSlice
  create: { addressType: IPv4, endpoints: [{ addresses: [192.0.2.1] }], ports: [{ port: 80 }] }
  change: { addressType: IPv6, endpoints: [{ addresses: ["2001:db8::1"] }] }
  drop: { ports: null }
- kind: events.k8s.io/v1/Event
  create:
    eventTime: "2026-01-01T00:00:00.000000Z"
    regarding: { kind: Pod, name: a, namespace: default }
    reportingController: example.com/a
    reportingInstance: a
    action: Look
    type: Normal
    reason: One
    note: text
  change: { reason: Two }
  drop: { note: null }
- kind: flowcontrol.apiserver.k8s.io/v1/FlowSchema
  create: { spec: { priorityLevelConfiguration: { name: a }, matchingPrecedence: 9000 } }
  change: { spec: { priorityLevelConfiguration: { name: b } } }
  drop: { spec: { matchingPrecedence: null } }
- kind: flowcontrol.apiserver.k8s.io/v1/PriorityLevelConfiguration
  create: { spec: { type: Limited, limited: { nominalConcurrencyShares: 1, limitResponse: { type: Queue, queuing: { queues: 16 } } } } }
  change: { spec: { limited: { limitResponse: { type: Reject, queuing: null } } } }
  drop: { spec: { limited: { nominalConcurrencyShares: null } } }
- kind: networking.k8s.io/v1/IngressClass
  create: { spec: { controller: example.com/a, parameters: { kind: A, name: a } } }
  change: { spec: { controller: example.com/b } }
  drop: { spec: { parameters: null } }
- kind: networking.k8s.io/v1/Ingress
  create: { spec: { ingressClassName: a, defaultBackend: { service: { name: a, port: { number: 80 } } } } }
  change: { spec: { defaultBackend: { service: { port: { number: null, name: web } } } } }
  drop: { spec: { ingressClassName: null } }
- kind: networking.k8s.io/v1/IPAddress
  create: { metadata: { name: 192.0.2.8 }, spec: { parentRef: { group: example.com, resource: as, name: a, namespace: default } } }
  change: { spec: { parentRef: { name: b } } }
  drop: { spec: { parentRef: { namespace: null } } }
  rename: { metadata: { name: 192.0.2.9 } }
- kind: networking.k8s.io/v1/NetworkPolicy
  create: { spec: { podSelector: { matchLabels: { a: b } }, ingress: [{ ports: [{ port: 80 }] }] } }
  change: { spec: { egress: [{ ports: [{ port: 53 }] }] } }
  drop: { spec: { egress: null } }
- kind: networking.k8s.io/v1/ServiceCIDR
  create: { spec: { cidrs: [198.51.100.0/28, "2001:db8::/112"] } }
  change: { spec: { cidrs: [198.51.100.16/28, "2001:db8::/112"] } }
  drop: { spec: { cidrs: [198.51.100.16/28] } }
- kind: node.k8s.io/v1/RuntimeClass
  create: { handler: a, overhead: { podFixed: { cpu: 0.5 } } }
  change: { handler: b }
  drop: { overhead: null }
- kind: policy/v1/PodDisruptionBudget
  create: { spec: { minAvailable: 1, selector: { matchLabels: { a: b } }, unhealthyPodEvictionPolicy: AlwaysAllow } }
  change: { spec: { minAvailable: null, maxUnavailable: 50% } }
  drop: { spec: { unhealthyPodEvictionPolicy: null } }
- kind: rbac.authorization.k8s.io/v1/ClusterRole
  create: &role { rules: [{ apiGroups: [""], resources: [configmaps], verbs: [get] }] }
  change: &role-changed { rules: [{ apiGroups: [""], resources: [configmaps], verbs: [list] }] }
  drop: { rules: null }
- kind: rbac.authorization.k8s.io/v1/Role
  create: *role
  change: *role-changed
  drop: { rules: null }
- kind: rbac.authorization.k8s.io/v1/ClusterRoleBinding
  create: &binding { roleRef: { kind: ClusterRole, name: nothing }, subjects: [{ kind: Group, name: a }] }
  change: { roleRef: { name: nothing-2 } }
  drop: { subjects: null }
- kind: rbac.authorization.k8s.io/v1/RoleBinding
  create: *binding
  change: { roleRef: { name: nothing-2 } }
  drop: { subjects: null }
- kind: resource.k8s.io/v1/DeviceClass
  create: { spec: { selectors: [{ cel: { expression: "true" } }] } }
  change: { spec: { selectors: [{ cel: { expression: "false" } }] } }
  drop: { spec: { selectors: null } }
- kind: resource.k8s.io/v1/ResourceClaim
  create: { spec: { devices: { requests: [{ name: a, exactly: { deviceClassName: a, count: 2 } }] } } }
  change: { spec: { devices: { requests: [{ name: a, exactly: { deviceClassName: b, count: 2 } }] } } }
  drop: { spec: { devices: { requests: [{ name: a, exactly: { deviceClassName: b } }] } } }
- kind: resource.k8s.io/v1/ResourceClaimTemplate
  create: { spec: { metadata: { labels: { a: b } }, spec: { devices: { requests: [{ name: a, exactly: { deviceClassName: a } }] } } } }
  change: { spec: { metadata: { labels: { a: c } } } }
  drop: { spec: { metadata: null } }
- kind: resource.k8s.io/v1/ResourceSlice
  create: { spec: { driver: a.example.com, allNodes: true, pool: { name: a, generation: 1, resourceSliceCount: 1 }, devices: [{ name: a }] } }
  change: { spec: { driver: b.example.com } }
  drop: { spec: { devices: null } }
- kind: scheduling.k8s.io/v1/PriorityClass
  create: { value: 1, preemptionPolicy: Never }
  change: { value: 2 }
  drop: { preemptionPolicy: null }
- kind: storage.k8s.io/v1/CSIDriver
  create: { spec: { attachRequired: false, volumeLifecycleModes: [Ephemeral] } }
  change: { spec: { attachRequired: true } }
  drop: { spec: { volumeLifecycleModes: null } }
- kind: storage.k8s.io/v1/CSINode
  create: { spec: { drivers: [{ name: a.example.com, nodeID: a, topologyKeys: [a] }] } }
  change: { spec: { drivers: [{ name: a.example.com, nodeID: b, topologyKeys: [a] }] } }
  drop: { spec: { drivers: [{ name: a.example.com, nodeID: b }] } }
- kind: storage.k8s.io/v1/CSIStorageCapacity
  create: { storageClassName: a, capacity: 1024Mi }
  change: { storageClassName: b }
  drop: { capacity: null }
- kind: storage.k8s.io/v1/StorageClass
  create: { provisioner: example.com/a, parameters: { a: b }, reclaimPolicy: Retain }
  change: { parameters: { a: c } }
  drop: { reclaimPolicy: null }
- kind: storage.k8s.io/v1/VolumeAttachment
  create: { metadata: { labels: { a: b } }, spec: { attacher: a.example.com, nodeName: a, source: { persistentVolumeName: a } } }
  change: { spec: { attacher: b.example.com } }
  drop: { metadata: { labels: null } }
- kind: storage.k8s.io/v1/VolumeAttributesClass
  create: { driverName: a.example.com, parameters: { a: b, c: d } }
  change: { parameters: { a: e } }
  drop: { parameters: { c: null } }
