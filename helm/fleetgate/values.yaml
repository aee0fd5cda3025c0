# Names every object. By default the release's name, with -fleetgate added unless it has that word.
fullnameOverride: ""

# The control plane.
image:
  repository: fleetgate
  tag: ""  # By default the chart's appVersion.
  pullPolicy: IfNotPresent
imagePullSecrets: []  # For every pod, as in [{name: registry}].
replicas: 2
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}
logLevel: info
logFormat: json
extraArgs: []  # Any flags of docs/reference/flags.md, as in [--deny-plugins=pre-function].
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations: {}
podLabels: {}
podSecurityContext:  # Where the platform assigns ids, set the three numbers to null.
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []  # By default, across nodes and zones where possible.

# Empty for all. Otherwise Fleetgate gets a Role in each of these and in its own, and sees no others.
watchNamespaces: []
serviceAccount:
  annotations: {}
rbac:
  # With false, and watchNamespaces, Fleetgate has no cluster-wide right. It then serves no Gateway,
  # KongClusterPlugin or KongVault.
  clusterRole: true

# spec, or kic to make the Kong routes that Kong Ingress Controller would make.
matching: spec
# Go on serving a fleet's routes, until `fleetgate resume`, if it would lose more than this share of them
# within minutes. 50% is recommended.
holdDeletions: ""
ingressClass:
  name: kong
  create: true
  default: false
gatewayClass:
  name: kong
  create: true  # Skipped while the cluster lacks the Gateway API.
  controllerName: konghq.com/kic-gateway-controller

# The default fleet.
proxy:
  type: kong  # kong, caddy, or none to adopt the fleet under existingFleet.
  replicas: 2  # null leaves the number to an autoscaler.
  kong:
    image: {repository: kong, tag: 3.9.3, pullPolicy: IfNotPresent}
    # Loads the fleetgate plugin, with which a change needs no reload. auto, true or false.
    # auto does so if the tag is 3.9's, and extraEnv sets neither KONG_PLUGINS nor KONG_LUA_PACKAGE_PATH.
    liveChanges: auto
    # Kong's own settings, by their names in kong.conf.
    settings:
      router_flavor: expressions
      nginx_worker_processes: 2
      # A large config passes Kong's default of 10m. Raising only the first is not enough.
      nginx_admin_client_max_body_size: 256m
      nginx_admin_client_body_buffer_size: 256m
  caddy:
    image: {repository: caddy, tag: 2.11.2, pullPolicy: IfNotPresent}
  service:
    type: LoadBalancer
    annotations: {}
    externalTrafficPolicy: ""
    loadBalancerClass: ""
    loadBalancerSourceRanges: []
    httpPort: 80
    httpsPort: 443
  # Kong only, as in [{name: postgres, port: 5432, targetPort: 9000, protocol: TCP}]. TCP, TLS or UDP.
  streams: []
  drain:
    delaySeconds: 15  # A stopping pod still takes new connections, until load balancers have dropped it.
    timeoutSeconds: 45  # Then requests in flight have this long.
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  podAnnotations: {}
  podLabels: {}
  podSecurityContext:
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# With proxy.type none.
existingFleet:
  type: kong
  adminService: ""  # NAMESPACE/NAME of the headless Service of the admin API.
  publishService: ""  # NAMESPACE/NAME of the Service that clients dial.
  tls:  # Kong only.
    caSecret: ""  # A Secret whose ca.crt signed Kong's certificate.
    clientSecret: ""  # A Secret with the tls.crt and tls.key to present.
    serverName: ""  # By default pod.NAME.NAMESPACE.svc.
    skipVerify: false

# More fleets, each for the Gateway of its name in this namespace, and each with what differs from `proxy`.
# As in {internal: {replicas: 3, service: {type: ClusterIP}}}.
fleets: {}

# For Kong's admin API and the webhook. Helm makes them at install, and keeps them across upgrades.
certificates:
  validityDays: 3650
  certManager: false  # Have cert-manager make them instead, under a CA of this release's own.

networkPolicy:
  enabled: true
  # Lists of NetworkPolicy peers.
  metricsFrom: []  # Who may scrape Fleetgate. Empty for anyone.
  webhookFrom: []  # Where the API server calls from. Empty for anywhere.
  commandsFrom: []  # The same, for commands. Each is checked wherever it comes from.
  proxyStatusFrom: []  # Who may reach Kong's status port, which can also drain it. Empty for nobody.

admissionWebhook:
  enabled: true
  failurePolicy: Ignore
  timeoutSeconds: 10
  namespaceSelector: {}  # By default, the watched namespaces.

# Lets the commands reach Fleetgate with only a kubeconfig. Needs rbac.clusterRole. See docs/reference/commands.md.
commands:
  enabled: true
  # RBAC subjects, as in [{kind: Group, name: platform}].
  viewers: []  # Who may read, wait and explain, in every namespace that Fleetgate serves.
  operators: []  # Who may also roll back, resume and resync.

# Without it the gRPC API is on the pod's loopback only. See docs/reference/admin-api.md.
adminApi:
  tlsSecret: ""  # A kubernetes.io/tls Secret. Puts the API on the Service, for callers with tokens.

# Keeps the history of revisions across restarts. See docs/reference/history.md.
redis:
  mode: none  # none, bundled or external.
  bundled:
    image: {repository: redis, tag: 8.8.0, pullPolicy: IfNotPresent}
    resources:
      requests: {cpu: 50m, memory: 64Mi}
      limits: {memory: 512Mi}
    storageSize: ""  # As in 1Gi. Empty keeps the data only as long as the pod.
    storageClassName: ""
    podSecurityContext:
      runAsUser: 999
      runAsGroup: 999
      fsGroup: 999
  external:
    url: ""
    caSecret: ""  # A Secret with ca.crt, for rediss://.
  passwordSecret: ""  # A Secret with the key `password`. A bundled Redis otherwise gets a random one.

metrics:
  accessFilter: "off"  # With rbac, a scraper needs a token that may get the URL /metrics.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    labels: {}
    runbookUrl: docs/guides/operate.md  # Where your team reads that page.
  dashboards:
    enabled: false
    labels: {grafana_dashboard: "1"}  # What Grafana's sidecar looks for.
    annotations: {}
