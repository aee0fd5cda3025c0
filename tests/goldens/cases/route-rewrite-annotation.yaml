# translate: --feature-gates=RewriteURIs=true
# Groups, and an escaped dollar.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    konghq.com/rewrite: /new/$1/\$
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /~/old/(.*), pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
