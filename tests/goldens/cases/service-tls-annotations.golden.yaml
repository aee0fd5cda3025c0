config:
  ca_certificates:
  - cert: $CA
  certificates:
  - cert: $CERT
    key: $KEY
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ^= "/"
    priority: rank 2
  - name: default.other.other.app.test.80
    service: default.other.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/other" || http.path ^= "/other/")
    priority: rank 1
  services:
  - name: default.other.80
    host: other.default.80.svc
    protocol: https
    tls_verify: true
    ca_certificates:
    - ca
  - name: default.web.80
    host: web.default.80.svc
    protocol: https
    client_certificate: client
    tls_verify: true
    tls_verify_depth: 2
    ca_certificates:
    - ca
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: other.default.80.svc
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
  Ingress default/other:
    served as written: true
