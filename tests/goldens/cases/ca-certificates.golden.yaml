config:
  ca_certificates:
  - cert: $CA
status:
  ConfigMap default/same-id:
    served as written: false
    says:
    - 'closed: its id belongs to Secret default/ca, which is older'
  Secret default/ca:
    served as written: true
  Secret default/leaf:
    served as written: false
    says:
    - 'closed: Secret default/leaf holds a certificate that is not a CA''s'
  Secret default/no-id:
    served as written: false
    says:
    - 'closed: key ''id'' must hold a UUID'
