# translate: --dialect kong-traditional
# Redirects to HTTPS, and gRPC.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: forced
  annotations:
    ingress.kubernetes.io/force-ssl-redirect: 'true'
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /forced, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: moved
  annotations:
    konghq.com/protocols: https
    konghq.com/https-redirect-status-code: '308'
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /moved, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: grpc
  annotations:
    konghq.com/protocols: grpc,grpcs
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /pkg.Service, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
