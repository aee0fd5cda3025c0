config:
  consumers:
  - username: kim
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
    - 'warning: annotation konghq.com/override of Service default/web has no effect: replace KongIngress with KongUpstreamPolicy'
  KongConsumer default/kim:
    served as written: true
    says:
    - 'warning: consumerGroups has no effect: consumer groups need Kong Enterprise'
  KongConsumerGroup default/gold:
    served as written: false
    says:
    - 'closed: KongConsumerGroup is not served: consumer groups need Kong Enterprise'
  KongCustomEntity default/graph:
    served as written: false
    says:
    - 'closed: KongCustomEntity is not served: Fleetgate does not load custom entities'
  KongIngress default/legacy:
    served as written: false
    says:
    - 'closed: KongIngress is not served: move its settings to a KongUpstreamPolicy'
  KongLicense enterprise:
    served as written: false
    says:
    - 'closed: KongLicense is not served: licences are for Kong Enterprise'
