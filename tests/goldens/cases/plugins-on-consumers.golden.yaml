config:
  consumers:
  - username: kim
  plugins:
  - name: rate-limiting
    route: default.app.web.app.test.80
    consumer: kim
    config:
      minute: 5
  - name: request-size-limiting
    consumer: kim
    config: {}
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
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
  KongConsumer default/kim:
    served as written: true
  KongPlugin default/paired:
    served as written: true
  KongPlugin default/personal:
    served as written: true
