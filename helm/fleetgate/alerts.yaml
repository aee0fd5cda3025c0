# Prometheus rules for a scrape job named fleetgate. The chart's PrometheusRule has its own release in that place.
groups:
  - name: fleetgate
    rules:
      - alert: FleetgateProxyStuck
        expr: |
          max by (namespace, job, fleet, proxy) (
            fleetgate_proxy_lag_seconds{job="fleetgate"}
            and on (namespace, instance) fleetgate_leader{job="fleetgate"} == 1
          ) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Proxy {{ $labels.proxy }} is not serving the wanted config.
          runbook_url: docs/guides/operate.md#fleetgateproxystuck

      - alert: FleetgateNoLeader
        expr: |
          max by (namespace, job) (fleetgate_leader{job="fleetgate"}) == 0
          or absent(fleetgate_leader{job="fleetgate"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica leads, so proxies get no changes and new ones get no config.
          runbook_url: docs/guides/operate.md#fleetgatenoleader

      - alert: FleetgateSeveralLeaders
        expr: sum by (namespace, job) (fleetgate_leader{job="fleetgate"}) > 1
        # Two scrapes either side of a failover can both see a leader.
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Several replicas lead, and may overwrite each other's configs.
          runbook_url: docs/guides/operate.md#fleetgateseveralleaders

      - alert: FleetgateFleetEmpty
        expr: |
          sum by (namespace, job, fleet) (fleetgate_proxies{job="fleetgate",state!="terminating"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Fleet {{ $labels.fleet }} has no proxies.
          runbook_url: docs/guides/operate.md#fleetgatefleetempty

      - alert: FleetgateRoutesLost
        # The second half is for a fall across a restart: the leader has never had what another replica had.
        expr: |
          max by (namespace, job, fleet) (
            fleetgate_routes_lost{job="fleetgate"}
            and on (namespace, instance) fleetgate_leader{job="fleetgate"} == 1
          ) > 0
          or
          max by (namespace, job, fleet) (max_over_time(fleetgate_routes{job="fleetgate"}[15m]))
          - 2 * max by (namespace, job, fleet) (
            max_over_time(fleetgate_routes{job="fleetgate"}[15m])
            and on (namespace, instance) fleetgate_leader{job="fleetgate"} == 1
          ) >= 20
        for: 0m
        labels: {severity: critical}
        annotations:
          summary: Fleet {{ $labels.fleet }} has lost many of its routes.
          runbook_url: docs/guides/operate.md#fleetgaterouteslost

      - alert: FleetgateDeletionHeld
        expr: max by (namespace, job) (fleetgate_deletion_held{job="fleetgate"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Many routes have gone from the cluster, and are served only because that is held.
          runbook_url: docs/guides/operate.md#fleetgatedeletionheld

      - alert: FleetgateCertificateExpiring
        expr: |
          min by (namespace, job, use, object_namespace, name) (
            fleetgate_certificate_expiry_timestamp_seconds{job="fleetgate"}
            and on (namespace, instance) fleetgate_leader{job="fleetgate"} == 1
          ) - time() < 14 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.use }} in {{ $labels.object_namespace }}/{{ $labels.name }} expires within 14 days.
          runbook_url: docs/guides/operate.md#fleetgatecertificateexpiring

      - alert: FleetgateObjectsBroken
        expr: max by (namespace, job) (fleetgate_objects{job="fleetgate",state="broken"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some objects are not served as written.
          runbook_url: docs/guides/operate.md#fleetgateobjectsbroken

      - alert: FleetgateConfigNearLimit
        expr: max by (namespace, job, fleet, limit) (fleetgate_config_limit_ratio{job="fleetgate"}) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config of fleet {{ $labels.fleet }} is close to what its proxies can take.
          runbook_url: docs/guides/operate.md#fleetgateconfignearlimit

      - alert: FleetgateNamespaceNearLimit
        expr: |
          max by (namespace, job, object_namespace, limit) (fleetgate_namespace_limit_ratio{job="fleetgate"}) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ $labels.object_namespace }} is close to its limit on {{ $labels.limit }}.
          runbook_url: docs/guides/operate.md#fleetgatenamespacenearlimit

      - alert: FleetgateWatchStale
        expr: max by (namespace, job, instance) (fleetgate_watch_staleness_seconds{job="fleetgate"}) > 60
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Replica {{ $labels.instance }} is not hearing from the API server.
          runbook_url: docs/guides/operate.md#fleetgatewatchstale

      - alert: FleetgatePinForgotten
        expr: max by (namespace, job) (fleetgate_pin_age_seconds{job="fleetgate"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A rollback has kept changes from the proxies for over a day.
          runbook_url: docs/guides/operate.md#fleetgatepinforgotten

      - alert: FleetgatePinUnreadable
        expr: max by (namespace, job) (fleetgate_pin_unreadable{job="fleetgate"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The revision that proxies should hold cannot be read, so they get nothing.
          runbook_url: docs/guides/operate.md#fleetgatepinunreadable

      - alert: FleetgateRolloutHalted
        expr: max by (namespace, job) (fleetgate_rollout_halted{job="fleetgate"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A change failed its rollout and is held back.
          runbook_url: docs/guides/operate.md#fleetgaterollouthalted

      - alert: FleetgateRedisDown
        expr: min by (namespace, job) (fleetgate_redis_up{job="fleetgate"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Redis does not answer, so the history would not survive a restart.
          runbook_url: docs/guides/operate.md#fleetgateredisdown
