config:
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ~ "^/n/[0-9]+"
    priority: rank 1
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: web.default.svc.cluster.local:80
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
