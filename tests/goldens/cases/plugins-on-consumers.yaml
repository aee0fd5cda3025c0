# Named by a route too, a plugin holds for the pair. Otherwise it holds for the consumer.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    konghq.com/plugins: paired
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
metadata: {name: paired}
plugin: rate-limiting
config: {minute: 5}
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: personal}
plugin: request-size-limiting
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: kim
  annotations:
    kubernetes.io/ingress.class: kong
    konghq.com/plugins: paired, personal
username: kim
credentials: []
