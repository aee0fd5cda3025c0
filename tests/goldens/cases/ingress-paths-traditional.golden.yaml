config:
  plugins:
  - name: pre-function
    route: default.wild.web._.app.test.http
    config:
      access:
      - local host = kong.request.get_host() if not (host:match("%..*") == ".app.test") then return kong.response.error(404, "no Route matched with those values") end
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/prefix(?:/|\z)
    - ~/start
    hosts:
    - app.test
    regex_priority: rank 3
  - name: default.app.web.app.test.80~daf4b6cce
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/exact\.txt\z
    hosts:
    - app.test
    regex_priority: rank 1
  - name: default.app.web.app.test.80~ec4415a89
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/n/[0-9]+$(?#app.test:0)
    hosts:
    - app.test
    regex_priority: rank 2
  - name: default.fallback
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/(?#:0)
    regex_priority: rank 5
  - name: default.wild.web._.app.test.http
    service: default.web.http
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    paths:
    - ~/(?#*.app.test:0)
    hosts:
    - '*.app.test'
    regex_priority: rank 4
  services:
  - name: default.web.80
    host: web.default.80.svc
  - name: default.web.http
    host: web.default.http.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  - upstream: web.default.http.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
  - name: web.default.http.svc
status:
  Ingress default/app:
    served as written: true
  Ingress default/fallback:
    served as written: true
  Ingress default/wild:
    served as written: true
