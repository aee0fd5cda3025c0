# A usable Secret, a second claim on its host, and one that is not issued yet.
apiVersion: v1
kind: Secret
metadata: {name: tls}
stringData: {tls.crt: $CERT, tls.key: $KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: copy}
stringData: {tls.crt: $CERT, tls.key: $KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: pending}
stringData: {tls.crt: '', tls.key: ''}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app, creationTimestamp: '2020-01-01T00:00:00Z'}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  tls:
  - {hosts: [app.test], secretName: tls}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: rival}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /rival, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  tls:
  - {hosts: [app.test], secretName: copy}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: waiting}
spec:
  ingressClassName: kong
  rules:
  - host: new.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
  tls:
  - {hosts: [new.test], secretName: pending}
