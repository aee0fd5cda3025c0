config:
  consumers:
  - username: new
  - username: old
  keyauth_credentials:
  - key: k
    consumer: old
  - key: own
    consumer: new
status:
  KongConsumer default/new:
    served as written: false
    says:
    - 'closed: a credential is left out: Secret default/absent does not exist'
    - 'closed: Secret default/copy is left out: its key is in use by KongConsumer default/old, which is older'
    - 'closed: a credential is left out: Secret default/half has no value for key ''password'''
    - 'closed: a credential is left out: Secret default/mtls is an mtls-auth credential, which needs Kong Enterprise'
    - 'closed: a credential is left out: Secret default/unlabelled needs the label konghq.com/credential, set to one of key-auth, basic-auth, hmac-auth, jwt, oauth2, acl'
  KongConsumer default/old:
    served as written: true
