# translate: --deny-plugins pre-function
# It has no accepted version, so every route is closed.
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata:
  name: lua
  labels: {global: 'true'}
  annotations:
    kubernetes.io/ingress.class: kong
plugin: pre-function
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
