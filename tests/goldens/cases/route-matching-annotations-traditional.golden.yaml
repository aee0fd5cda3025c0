config:
  routes:
  - name: default.narrow.web.app.test.80
    service: default.web.80
    protocols:
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/(?#alias.test:2)
    hosts:
    - alias.test
    methods:
    - GET
    - POST
    headers:
      x-tier:
      - gold
      - a,b
      x-version:
      - ~*(?i)^v[0-9]$
    snis:
    - app.test
    regex_priority: rank 2
  - name: default.narrow.web.app.test.80~8e4fb842f
    service: default.web.80
    protocols:
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/{0}(?!/n/[0-9]+)/(?#app.test:2)
    hosts:
    - app.test
    methods:
    - GET
    - POST
    headers:
      x-tier:
      - gold
      - a,b
      x-version:
      - ~*(?i)^v[0-9]$
    snis:
    - app.test
    regex_priority: rank 2
  - name: default.regex.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/n/[0-9]+(?#app.test:0)
    hosts:
    - app.test
    regex_priority: rank 1
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/narrow:
    served as written: true
  Ingress default/regex:
    served as written: true
