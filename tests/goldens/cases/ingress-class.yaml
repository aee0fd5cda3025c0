# The annotation beats the field, and an Ingress with neither belongs to the default class.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: kong
  annotations:
    ingressclass.kubernetes.io/is-default-class: 'true'
spec: {controller: ingress-controllers.konghq.com/kong}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: unnamed}
spec:
  rules:
  - host: app.test
    http:
      paths:
      - {path: /unnamed, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: theirs}
spec:
  rules:
  - host: app.test
    http:
      paths:
      - {path: /theirs, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  ingressClassName: nginx
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: annotated
  annotations:
    kubernetes.io/ingress.class: kong
spec:
  rules:
  - host: app.test
    http:
      paths:
      - {path: /annotated, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  ingressClassName: nginx
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: given-away
  annotations:
    kubernetes.io/ingress.class: nginx
spec:
  rules:
  - host: app.test
    http:
      paths:
      - {path: /given-away, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  ingressClassName: kong
