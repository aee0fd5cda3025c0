config:
  plugins:
  - name: request-termination
    route: default.app.web.app.test.80
    config:
      status_code: 500
  routes:
  - name: default.app.web.app.test.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ^= "/"
    priority: rank 1
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: false
    says:
    - 'closed: global KongClusterPlugin lua cannot be used: the operator has denied plugin pre-function'
  KongClusterPlugin lua:
    served as written: false
    says:
    - 'broken: the operator has denied plugin pre-function'
