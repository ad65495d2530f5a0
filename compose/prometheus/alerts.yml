# Every worker reports the same `ackwell_fleet_*` gauges, so those take `max` and never `sum`.
groups:
  - name: ackwell
    rules:
      - alert: AckwellNoWorkerReady
        expr: max by (job) (ackwell_ready) == 0 or absent(ackwell_ready{job="ackwell"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready
          description: Nothing is being processed. /health/ready and `ackwell doctor` name the cause.

      - alert: AckwellWorkerNotReady
        expr: ackwell_ready == 0 and on (job) max by (job) (ackwell_ready) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not ready"
          description: Its /health/ready names the cause. Other workers are ready.

      - alert: AckwellGaugesUnreadable
        expr: max by (job) (ackwell_fleet_readable) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No worker can read the fleet's gauges
          description: The database is down or slow, so the rules on backlog, failures and timeouts cannot fire.

      - alert: AckwellBacklogStalled
        expr: max by (job) (ackwell_fleet_oldest_waiting_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A command has waited for {{ $value | humanizeDuration }}"
          description: "`ackwell commands list --status waiting` says what each one waits for."

      - alert: AckwellOutboxNotDraining
        expr: >-
          min_over_time((max by (job) (ackwell_fleet_outbox_messages))[5m:]) > 0
          unless sum by (job) (rate(ackwell_relayed_total[5m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Outgoing messages are not leaving
          description: Look for a memory or disk alarm on the broker. The messages are safe in the database.

      - alert: AckwellOutboxBlocked
        expr: max by (job) (ackwell_fleet_outbox_blocked_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: "An outgoing message has been blocked for {{ $value | humanizeDuration }}"
          description: The console names its queue or exchange, and the cause. The messages are safe in the database.

      - alert: AckwellFailuresGrowing
        expr: >-
          max by (job) (ackwell_fleet_unresolved_failures)
          > max by (job) (min_over_time(ackwell_fleet_unresolved_failures[30m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} failures are unresolved, and some are new"
          description: "`ackwell errors groups` shows the causes."

      - alert: AckwellTimeoutsOverdue
        expr: max by (job) (ackwell_fleet_overdue_timeouts) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} saga timeouts should have fired"
          description: "`ackwell timeouts list --status overdue` shows their endpoints, which may be down."

      - alert: AckwellAggregatesHeld
        expr: max by (job) (ackwell_fleet_held_aggregates) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} aggregates are held back by a failed command"
          description: Replay, archive or cancel the command, and the later ones continue.

      - alert: AckwellCommandsHeldBack
        expr: max by (job) (ackwell_fleet_held_back_commands) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} commands wait behind a failed one"
          description: They do not run until its failure is replayed or archived, or the command is canceled.

      - alert: AckwellHeavyLimitReached
        expr: max by (job) (ackwell_fleet_permits_in_use) >= max by (job) (ackwell_fleet_permit_limit)
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Every heavy permit has been in use for an hour
          description: Raise `heavy.cluster_limit` if what it protects can take more.

      - alert: AckwellWebhookFailing
        expr: >-
          sum by (job) (increase(ackwell_webhook_posts_total{outcome="failed"}[10m])) > 0
          unless sum by (job) (increase(ackwell_webhook_posts_total{outcome="delivered"}[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Alerts do not reach the webhook
          description: The worker's log has the receiver's answer. The notification is kept, and is sent again.
