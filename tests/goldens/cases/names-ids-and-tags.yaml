# keep: ids
# Dashboards, logs and rate-limit counters hang on these.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    konghq.com/tags: team-a, on call
    konghq.com/plugins: limit
  uid: 5d2c1c0e-7a53-4b0b-9d57-0c6f4f1b7a10
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: limit}
plugin: rate-limiting
config: {minute: 5}
instance_name: limit
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: kim
  annotations:
    kubernetes.io/ingress.class: kong
username: kim
credentials: []
