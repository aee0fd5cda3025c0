# translate: --dialect kong-traditional
# Annotations that change what is done with a request.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    konghq.com/strip-path: 'true'
    konghq.com/preserve-host: 'false'
    konghq.com/request-buffering: 'false'
    konghq.com/response-buffering: 'false'
    konghq.com/path-handling: v1
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /app, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
