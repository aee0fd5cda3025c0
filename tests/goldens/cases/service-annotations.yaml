# Annotations of a Service, TLS aside.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/path: /base
    konghq.com/connect-timeout: '1000'
    konghq.com/read-timeout: '2000'
    konghq.com/write-timeout: '3000'
    konghq.com/retries: '0'
    konghq.com/host-header: inner.test
    konghq.com/tags: tier-1
    ingress.kubernetes.io/service-upstream: 'true'
spec: {ports: [{name: http, port: 80}]}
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
