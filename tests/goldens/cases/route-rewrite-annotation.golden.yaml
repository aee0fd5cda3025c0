config:
  plugins:
  - name: request-transformer
    route: default.app.web.app.test.80
    config:
      replace:
        uri: /new/$(uri_captures[1] or "")$("/\036")
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ~ "^/old/(.*)"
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
