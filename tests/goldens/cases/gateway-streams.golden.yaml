config:
  routes:
  - name: default.legacy.0
    protocols:
    - tcp
    service: default.web.80
    expression: net.dst.port == 9001
    priority: rank 6
  - name: default.legacy.0.udp
    protocols:
    - udp
    service: default.dns.53.udp
    expression: net.dst.port == 9002 && net.src.port >= 0
    priority: rank 7
  - name: default.legacy.1
    protocols:
    - tls
    service: default.web.80
    expression: net.dst.port == 9444 && tls.sni == "legacy.test"
    priority: rank 1
  - name: tcproute.default.db.0.0
    protocols:
    - tcp
    service: tcproute.default.db.closed
    expression: net.dst.port == 9000
    priority: rank 4
  - name: tlsroute.default.secure.0.0
    protocols:
    - tls_passthrough
    service: tlsroute.default.secure.0
    expression: net.dst.port == 9443 && tls.sni == "a.test"
    priority: rank 2
  - name: tlsroute.default.secure.0.0~cb88cd5f2
    protocols:
    - tls_passthrough
    service: tlsroute.default.secure.0
    expression: net.dst.port == 9443 && tls.sni =^ ".b.test"
    priority: rank 3
  - name: udproute.default.dns.0.0
    protocols:
    - udp
    service: udproute.default.dns.0
    expression: net.dst.port == 9000 && net.src.port >= 0
    priority: rank 5
  services:
  - name: default.dns.53.udp
    host: dns.default.53.svc.udp
    protocol: udp
    port: 53
  - name: default.web.80
    host: web.default.80.svc
    protocol: tcp
  - name: tcproute.default.db.closed
    host: no-backends.invalid
    protocol: tcp
  - name: tlsroute.default.secure.0
    host: web.default.80.svc
    protocol: tcp
  - name: udproute.default.dns.0
    host: dns.default.53.svc.udp
    protocol: udp
    port: 53
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: dns.default.53.svc.udp
  - name: no-backends.invalid
  - name: web.default.80.svc
status:
  Gateway default/gw:
    served as written: true
    says:
    - Accepted=True Accepted
    - ResolvedRefs=True ResolvedRefs
    - 'listener tcp: Accepted=True Accepted'
    - 'listener tcp: ResolvedRefs=True ResolvedRefs'
    - 'listener tcp: Conflicted=False NoConflicts'
    - 'listener udp: Accepted=True Accepted'
    - 'listener udp: ResolvedRefs=True ResolvedRefs'
    - 'listener udp: Conflicted=False NoConflicts'
    - 'listener tls: Accepted=True Accepted'
    - 'listener tls: ResolvedRefs=True ResolvedRefs'
    - 'listener tls: Conflicted=False NoConflicts'
  GatewayClass kong:
    served as written: false
    says:
    - Accepted=True Accepted
  TCPIngress default/legacy:
    served as written: true
  TCPRoute default/db:
    served as written: true
    says:
    - 'warning: Service default/absent does not exist'
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=False BackendNotFound Service default/absent does not exist'
  TLSRoute default/secure:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  UDPIngress default/legacy:
    served as written: true
  UDPRoute default/dns:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
