config:
  acls:
  - group: staff
    consumer: kim
  basicauth_credentials:
  - password: p
    username: u
    consumer: kim
  consumers:
  - username: kim
    custom_id: '7'
  hmacauth_credentials:
  - secret: s
    username: u
    consumer: kim
  jwt_secrets:
  - algorithm: EdDSA
    key: ed
    rsa_public_key: $PUBLIC_KEY
    consumer: kim
  - algorithm: HS256
    key: hs
    secret: s
    consumer: kim
  keyauth_credentials:
  - key: k
    ttl: 60
    consumer: kim
  oauth2_credentials:
  - client_id: i
    client_secret: s
    hash_secret: true
    name: app
    redirect_uris:
    - https://a.test/
    - https://b.test/
    consumer: kim
status:
  KongConsumer default/kim:
    served as written: true
