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
  - algorithm: consistent-hashing
    hash_fallback: cookie
    hash_on: query_arg
    hash_on_cookie: session
    hash_on_cookie_path: /app
    hash_on_query_arg: user
    healthchecks:
      active:
        healthy:
          interval: 5
          successes: 2
        http_path: /up
        https_verify_certificate: false
        type: http
      passive:
        unhealthy:
          http_failures: 3
          http_statuses:
          - 500
      threshold: 10
    slots: 100
    name: web.default.80.svc
status:
  Ingress default/app:
    served as written: true
  KongUpstreamPolicy default/spread:
    served as written: true
    says:
    - 'web: Accepted=True Accepted'
