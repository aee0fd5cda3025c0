# One of each type.
apiVersion: v1
kind: Secret
metadata: {name: key, labels: {konghq.com/credential: key-auth}}
stringData: {key: k, ttl: '60'}
---
apiVersion: v1
kind: Secret
metadata: {name: basic, labels: {konghq.com/credential: basic-auth}}
stringData: {username: u, password: p}
---
apiVersion: v1
kind: Secret
metadata: {name: hmac, labels: {konghq.com/credential: hmac-auth}}
stringData: {username: u, secret: s}
---
apiVersion: v1
kind: Secret
metadata: {name: jwt-shared, labels: {konghq.com/credential: jwt}}
stringData: {key: hs, algorithm: HS256, secret: s}
---
apiVersion: v1
kind: Secret
metadata: {name: jwt-public, labels: {konghq.com/credential: jwt}}
stringData: {key: ed, algorithm: EdDSA, rsa_public_key: $PUBLIC_KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: oauth, labels: {konghq.com/credential: oauth2}}
stringData:
  name: app
  client_id: i
  client_secret: s
  redirect_uris: https://a.test/,https://b.test/
  hash_secret: 'true'
---
apiVersion: v1
kind: Secret
metadata: {name: group, labels: {konghq.com/credential: acl}}
stringData: {group: staff}
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: kim
  annotations:
    kubernetes.io/ingress.class: kong
username: kim
credentials: [key, basic, hmac, jwt-shared, jwt-public, oauth, group]
custom_id: '7'
