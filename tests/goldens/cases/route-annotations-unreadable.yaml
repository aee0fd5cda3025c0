# A guard closes its route. Anything else is reported and left out.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: guard
  annotations:
    konghq.com/methods: GET POST
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /guard, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: other
  annotations:
    konghq.com/strip-path: 'yes'
    konghq.com/override: legacy
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /other, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gated
  annotations:
    konghq.com/rewrite: /
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /gated, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
