config:
  ca_certificates:
  - cert: $CA
  certificates:
  - cert: $CERT
    key: $KEY
  routes:
  - name: httproute.default.all._.0.0
    service: httproute.default.all.0
    protocols:
    - http
    strip_path: false
    expression: '!(lower(http.host) == "team.test") && http.path ^= "/"'
    priority: rank 2
  - name: httproute.default.all._.shop.test.0.0
    service: httproute.default.all.0
    protocols:
    - https
    strip_path: false
    expression: lower(http.host) =^ ".shop.test" && net.protocol == "https" && http.path ^= "/"
    priority: rank 1
  services:
  - name: httproute.default.all.0
    host: web.default.80.svc.tls
    protocol: https
    tls_verify: true
    ca_certificates:
    - ca
  snis:
  - name: '*.shop.test'
    certificate: tls
  targets:
  - upstream: web.default.80.svc.tls
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc.tls
    host_header: web.internal
status:
  BackendTLSPolicy default/web:
    served as written: false
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  Gateway default/gw:
    served as written: true
    says:
    - Accepted=True Accepted
    - ResolvedRefs=True ResolvedRefs
    - 'listener any: Accepted=True Accepted'
    - 'listener any: ResolvedRefs=True ResolvedRefs'
    - 'listener any: Conflicted=False NoConflicts'
    - 'listener secure: Accepted=True Accepted'
    - 'listener secure: ResolvedRefs=True ResolvedRefs'
    - 'listener secure: Conflicted=False NoConflicts'
  GatewayClass kong:
    served as written: false
    says:
    - Accepted=True Accepted
  HTTPRoute default/all:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  ListenerSet default/team:
    served as written: true
    says:
    - 'warning: listener taken does not serve: listener secure of Gateway default/gw has the same port and hostname'
    - Accepted=True ListenersNotValid
    - 'listener own: Accepted=True Accepted'
    - 'listener own: ResolvedRefs=True ResolvedRefs'
    - 'listener own: Conflicted=False NoConflicts'
    - 'listener taken: Accepted=False HostnameConflict listener secure of Gateway default/gw has the same port and hostname'
    - 'listener taken: ResolvedRefs=True ResolvedRefs'
    - 'listener taken: Conflicted=True HostnameConflict'
    - 'listener taken: Programmed=False HostnameConflict listener secure of Gateway default/gw has the same port and hostname'
