# Example Prometheus rules. docs/monitoring.md describes the metrics, and docs/runbook.md the response to each alert.
# Every API replica exports the same gauges, so they are aggregated with max or min. Counters are per process, and are summed.
groups:
  - name: berth
    rules:
      - alert: BerthApiDown
        expr: absent(berth_store_up)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No API replica is being scraped.
      - alert: BerthStoreDown
        expr: min(berth_store_up) == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: An API replica cannot read the database.
      - alert: BerthHostOffline
        expr: max by (host) (berth_host_online) == 0 and max by (host) (berth_host_sandboxes) > 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "Host {{ $labels.host }} has sandboxes and no online worker. Its sessions become uncertain after BERTH_HOST_LOST_SECONDS."
      - alert: BerthSessionsStuckInQueue
        expr: max(berth_sessions{phase="queued"}) > 0 unless sum(increase(berth_session_transitions_total{phase="initializing"}[5m])) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Sessions are queued, and none was placed on a host in 5 minutes. Check Temporal, the workers and host capacity.
      - alert: BerthApiErrors
        expr: sum(rate(berth_http_request_duration_seconds_count{status=~"5.."}[5m])) / sum(rate(berth_http_request_duration_seconds_count{route!~"/healthz|/readyz"}[5m])) > 0.05
        for: 10m
        labels: { severity: page }
        annotations:
          summary: More than 5% of API requests return a 5xx status.
      - alert: BerthAuditNotWritten
        expr: sum(increase(berth_audit_writes_total{outcome="failed"}[2m])) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Writes to the audit log are failing. The entries are buffered in memory, and are lost if the API stops.
      - alert: BerthCapacityLow
        expr: sum(max by (host) (berth_host_sandboxes * berth_host_online * berth_host_active)) / sum(max by (host) (berth_host_capacity * berth_host_online * berth_host_active)) > 0.85
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: More than 85% of the sandbox capacity of the active, online hosts is in use.
      - alert: BerthSessionsUncertain
        expr: max(berth_sessions{phase="uncertain"}) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value }} sessions are in the phase uncertain and need to be resolved."
      - alert: BerthSetupFaults
        expr: sum by (code) (increase(berth_session_halts_total{code=~"internal_error|gateway_unavailable|container_failed"}[15m])) > 2
        labels: { severity: ticket }
        annotations:
          summary: "Sessions fail with {{ $labels.code }}, which usually indicates an infrastructure error and not a failed command."
      - alert: BerthCachedSessionsSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(berth_time_to_ready_seconds_bucket{cache="hit"}[15m]))) > 30
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: The 95th percentile of the time to ready is over 30 s for sessions with a cache hit.
      - alert: BerthWebhooksGivenUp
        expr: sum(increase(berth_webhook_attempts_total{outcome="failed"}[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: A webhook delivery failed and will not be retried.
