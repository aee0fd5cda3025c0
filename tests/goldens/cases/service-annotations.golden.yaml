config:
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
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
    path: /base
    connect_timeout: 1000
    read_timeout: 2000
    write_timeout: 3000
    retries: 0
    tags:
    - tier-1
  targets:
  - upstream: web.default.80.svc
    target: web.default.svc:80
  upstreams:
  - name: web.default.80.svc
    host_header: inner.test
    tags:
    - tier-1
status:
  Ingress default/app:
    served as written: true
