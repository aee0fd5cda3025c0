# Labelled CAs. The older keeps an id.
apiVersion: v1
kind: Secret
metadata:
  name: ca
  labels:
    konghq.com/ca-cert: 'true'
  creationTimestamp: '2020-01-01T00:00:00Z'
stringData: {id: 0b6bd3a2-6a41-4d0c-8f60-3c1f5d7f2a11, cert: $CA}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: same-id
  labels:
    konghq.com/ca-cert: 'true'
    konghq.com/configmap: 'true'
data: {id: 0b6bd3a2-6a41-4d0c-8f60-3c1f5d7f2a11, ca.crt: $CA}
---
apiVersion: v1
kind: Secret
metadata: {name: no-id, labels: {konghq.com/ca-cert: 'true'}}
stringData: {cert: $CA}
---
apiVersion: v1
kind: Secret
metadata: {name: leaf, labels: {konghq.com/ca-cert: 'true'}}
stringData: {id: 1b6bd3a2-6a41-4d0c-8f60-3c1f5d7f2a11, cert: $CERT}
