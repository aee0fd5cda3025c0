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
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
    says:
    - 'warning: Service default/web is served without its upstream policy: sticky sessions need Kong 3.11 or later'
  KongUpstreamPolicy default/sticky:
    served as written: false
    says:
    - 'broken: sticky sessions need Kong 3.11 or later'
    - 'web: Accepted=False Invalid sticky sessions need Kong 3.11 or later'
