config:
  routes:
  - name: default.forced.web.app.test.80
    service: default.web.80
    protocols:
    - https
    strip_path: false
    preserve_host: true
    https_redirect_status_code: 302
    paths:
    - ~/forced(?:/|\z)
    hosts:
    - app.test
    regex_priority: rank 2
  - name: default.grpc.web.app.test.80
    service: default.web.80
    protocols:
    - grpc
    - grpcs
    strip_path: false
    preserve_host: true
    paths:
    - ~/pkg\.Service(?:/|\z)
    hosts:
    - app.test
    regex_priority: rank 1
  - name: default.moved.web.app.test.80
    service: default.web.80
    protocols:
    - https
    strip_path: false
    preserve_host: true
    https_redirect_status_code: 308
    paths:
    - ~/moved(?:/|\z)
    hosts:
    - app.test
    regex_priority: rank 3
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/forced:
    served as written: true
  Ingress default/grpc:
    served as written: true
  Ingress default/moved:
    served as written: true
