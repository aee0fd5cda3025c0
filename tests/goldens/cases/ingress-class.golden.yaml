config:
  routes:
  - name: default.annotated.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/annotated" || http.path ^= "/annotated/")
    priority: rank 1
  - name: default.unnamed.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/unnamed" || http.path ^= "/unnamed/")
    priority: rank 2
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/annotated:
    served as written: true
  Ingress default/unnamed:
    served as written: true
