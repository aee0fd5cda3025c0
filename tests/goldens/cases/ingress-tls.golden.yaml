config:
  certificates:
  - cert: $CERT
    key: $KEY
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
  - name: default.rival.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/rival" || http.path ^= "/rival/")
    priority: rank 1
  - name: default.waiting.web.new.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "new.test" && http.path ^= "/"
    priority: rank 2
  services:
  - name: default.web.80
    host: web.default.80.svc
  snis:
  - name: app.test
    certificate: tls
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
  Ingress default/rival:
    served as written: true
    says:
    - 'warning: Ingress default/app also claims the certificate for app.test, and takes precedence'
  Ingress default/waiting:
    served as written: true
    says:
    - 'warning: no certificate for ''new.test'': Secret default/pending has no value for key ''tls.crt'''
