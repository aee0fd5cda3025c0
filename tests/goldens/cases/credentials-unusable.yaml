# Each is left out, and the consumer keeps the rest.
apiVersion: v1
kind: Secret
metadata: {name: key, labels: {konghq.com/credential: key-auth}}
stringData: {key: k}
---
apiVersion: v1
kind: Secret
metadata: {name: copy, labels: {konghq.com/credential: key-auth}}
stringData: {key: k}
---
apiVersion: v1
kind: Secret
metadata: {name: own, labels: {konghq.com/credential: key-auth}}
stringData: {key: own}
---
apiVersion: v1
kind: Secret
metadata: {name: half, labels: {konghq.com/credential: basic-auth}}
stringData: {username: u}
---
apiVersion: v1
kind: Secret
metadata: {name: mtls, labels: {konghq.com/credential: mtls-auth}}
stringData: {subject_name: x}
---
apiVersion: v1
kind: Secret
metadata: {name: unlabelled}
stringData: {key: x}
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: old
  annotations:
    kubernetes.io/ingress.class: kong
  creationTimestamp: '2020-01-01T00:00:00Z'
username: old
credentials: [key]
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: new
  annotations:
    kubernetes.io/ingress.class: kong
username: new
credentials: [copy, own, half, mtls, unlabelled, absent]
