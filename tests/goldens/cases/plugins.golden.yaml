config:
  plugins:
  - name: cors
    route: default.app.web.app.test.80
    config: {}
    protocols:
    - https
    enabled: false
  - name: key-auth
    route: default.app.web.app.test.80
    config:
      hide_credentials: true
      key_names:
      - token
  - name: prometheus
    config: {}
    protocols:
    - http
    - https
  - name: rate-limiting
    service: default.web.80
    config:
      minute: 5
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
  KongClusterPlugin metrics:
    served as written: true
  KongClusterPlugin shared:
    served as written: true
  KongPlugin default/patched:
    served as written: true
  KongPlugin default/whole:
    served as written: true
