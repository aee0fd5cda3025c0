config:
  routes:
  - name: default.app.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: ((lower(http.host) == "app.test" && (http.path == "/prefix" || http.path ^= "/prefix/")) || (lower(http.host) == "app.test" && http.path ^= "/start"))
    priority: rank 3
  - name: default.app.web.app.test.80~daf4b6cce
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path == "/exact.txt"
    priority: rank 1
  - name: default.app.web.app.test.80~ec4415a89
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ~ "^/n/[0-9]+$"
    priority: rank 2
  - name: default.fallback
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: http.path ^= "/"
    priority: rank 5
  - name: default.wild.web._.app.test.http
    service: default.web.http
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) ~ r#"^[^.]+\.app\.test$"# && http.path ^= "/"
    priority: rank 4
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
