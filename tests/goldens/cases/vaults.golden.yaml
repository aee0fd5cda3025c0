config:
  vaults:
  - name: env
    prefix: secrets
    config:
      prefix: SECRET_
status:
  KongVault new:
    served as written: false
    says:
    - 'broken: the prefix secrets belongs to KongVault old, which is older'
  KongVault old:
    served as written: true
