# One image holds all three programs. Build it from the repository's Dockerfile.
image:
  repository: xfer
  # Empty means the chart's appVersion.
  tag: ""
  # `sha256:…`. Wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The prefix of every object's name. Empty means the release name, with `-xfer`
# added unless it already contains `xfer`.
fullnameOverride: ""

tls:
  # Turn this off only where a service mesh encrypts the traffic: every call
  # carries a token.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt, such as cert-manager writes. It
  # must cover NAME-sender.NAMESPACE.svc and NAME-receiver.NAMESPACE.svc.
  # Empty means that the chart makes a CA and a certificate, and keeps them.
  existingSecret: ""
  # The rest is for the generated certificate. A change reissues it under the
  # same CA, so clients need nothing new.
  # Names and addresses by which clients outside the cluster connect.
  extraDnsNames: []
  extraIpAddresses: []
  clusterDomain: cluster.local
  # An upgrade in the second half of this time renews the certificate. Apple's
  # TLS stack refuses one that lasts longer than 825 days.
  validityDays: 825

auth:
  # A Secret with the whole tokens file under `tokens` and, for `helm test`, a
  # token that covers `*` under `owner-token`.
  # Empty means that the chart makes one, with an owner token. `helm/with-tokens`
  # edits either.
  existingSecret: ""

postgres:
  # A Secret holding a postgres:// URL. Setting it replaces SQLite and its
  # volume with replicas that share the database.
  existingSecret: ""
  urlKey: url
  # A Secret holding the CA of the database's certificate, if no public CA
  # signed it.
  caSecret: ""
  caKey: ca.crt
  # A Secret with tls.crt and tls.key, if the database asks for a client certificate.
  clientCertSecret: ""

# SQLite's volume. It outlives the release, since it holds undelivered mail.
persistence:
  # Leaves room above the store's default limit of 16 GiB.
  size: 20Gi
  # Empty means the cluster's default. It must be block storage: SQLite's
  # write-ahead log is unsafe on a network file system.
  storageClass: ""
  existingClaim: ""

sender:
  replicas: 2
  service:
    # LoadBalancer or NodePort lets clients outside the cluster connect.
    type: ClusterIP
    port: 7421
    nodePort: null
    annotations: {}
    loadBalancerSourceRanges: []
  # How many connections one person may have to a pod. The memory limit holds
  # the most that callers can then make it use, so change the two together:
  # allow 520 MiB for each 1,000. null means the program's own default.
  maxConnections: 2000
  # No CPU limit: throttling would only add latency.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 2Gi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Empty means that replicas prefer different nodes.
  topologySpreadConstraints: []

receiver:
  # null means 1 on SQLite, which allows no more, and 2 on PostgreSQL.
  replicas: null
  # A last paragraph for every envelope, such as a house rule.
  envelopeNote: ""
  # For these seven, null means receiver-svc's own default.
  # How long a finished handoff keeps its document, such as 7d.
  retention: null
  # The most that SQLite may hold, such as 16GiB. Raise persistence.size with it.
  maxStoreBytes: null
  # Each scoped token's share of the store, and of mailboxes.
  maxTokenBytes: null
  maxTokenMailboxes: null
  # The most unfinished mail in one mailbox.
  maxMailboxHandoffs: null
  maxMailboxBytes: null
  # The longest chain of replies.
  maxReplyDepth: null
  # From here on, as for the sender.
  service:
    type: ClusterIP
    port: 7422
    nodePort: null
    annotations: {}
    loadBalancerSourceRanges: []
  maxConnections: 2000
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 2Gi}
  extraArgs: []
  extraEnv: []
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# The address that both services bind. Use "[::]" in an IPv6 cluster.
listenHost: 0.0.0.0
# json or text.
logFormat: json

# A pod's grace period is the sum of these two, plus five seconds.
shutdown:
  # How long a replicated pod keeps serving while its Service drops it.
  # Kubernetes before 1.30 has no such pause.
  delaySeconds: 5
  # How long open streams get to end after SIGTERM.
  drainSeconds: 10

# Made only for a service with several replicas: for a single one, a budget
# either does nothing or blocks every node drain.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Limits who may connect. Each list holds NetworkPolicy peers; an empty one
# admits nobody. The release's own pods can always reach both services.
networkPolicy:
  enabled: false
  # To the gRPC ports. The default is every pod in the namespace.
  clients:
    - podSelector: {}
  # To the health and metrics ports.
  monitoring: []

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  # Whatever labels your Prometheus selects ServiceMonitors by.
  labels: {}

# These two meet the `restricted` Pod Security level. Where the platform picks
# the ids, as OpenShift does, set runAsUser, runAsGroup and fsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise every mount would open the store's 0600 files to the group.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
