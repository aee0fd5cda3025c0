"""The admission webhook: refuses at `kubectl apply` what would otherwise be reported as broken."""
