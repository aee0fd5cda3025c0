# Sticky sessions need a newer Kong.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/upstream-policy: sticky
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: sticky}
spec: {algorithm: sticky-sessions, stickySessions: {cookie: pod}}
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
