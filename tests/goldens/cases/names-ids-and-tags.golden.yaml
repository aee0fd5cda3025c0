config:
  consumers:
  - id: 3646d935-f7a4-5ac5-8569-25185b78ac50
    username: kim
    tags:
    - k8s-name:kim
    - k8s-namespace:default
    - k8s-kind:KongConsumer
    - k8s-group:configuration.konghq.com
    - k8s-version:v1
  plugins:
  - id: 35911662-96bc-53e6-9a50-a4e64187baad
    name: rate-limiting
    route: 30dbbda4-a67b-529b-b01f-0033727807bd
    config:
      minute: 5
    tags:
    - k8s-name:limit
    - k8s-namespace:default
    - k8s-kind:KongPlugin
    - k8s-group:configuration.konghq.com
    - k8s-version:v1
    instance_name: limit-b2923f0cd
  routes:
  - id: 30dbbda4-a67b-529b-b01f-0033727807bd
    name: default.app.web.app.test.80
    service: cf23f428-55b9-5029-8ac5-d38dd3bcef09
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    tags:
    - k8s-name:app
    - k8s-namespace:default
    - k8s-kind:Ingress
    - k8s-uid:5d2c1c0e-7a53-4b0b-9d57-0c6f4f1b7a10
    - k8s-group:networking.k8s.io
    - k8s-version:v1
    - team-a
    - on call
    expression: lower(http.host) == "app.test" && http.path ^= "/"
    priority: rank 1
  services:
  - id: cf23f428-55b9-5029-8ac5-d38dd3bcef09
    name: default.web.80
    host: web.default.80.svc
    tags:
    - k8s-name:web
    - k8s-namespace:default
    - k8s-kind:Service
    - k8s-version:v1
  targets:
  - id: b9b0043e-5192-5cdd-9e54-1d196f289d6a
    upstream: baabf61a-2d41-5bfe-82e7-375fa8803b01
    target: 192.0.2.1:8080
  upstreams:
  - id: baabf61a-2d41-5bfe-82e7-375fa8803b01
    name: web.default.80.svc
    tags:
    - k8s-name:web
    - k8s-namespace:default
    - k8s-kind:Service
    - k8s-version:v1
status:
  Ingress default/app:
    served as written: true
  KongConsumer default/kim:
    served as written: true
  KongPlugin default/limit:
    served as written: true
