# Alert rules over kproducer.prometheus().  monitoring.md explains how to scrape it.
groups:
  - name: kproducer
    rules:
      - alert: KproducerStalled
        expr: >-
          kproducer_oldest_pending_age_seconds > 120
          unless ignoring (state) kproducer_state{state="paused"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: Producer {{ $labels.producer }} of {{ $labels.database }} is minutes behind.
          description: Nothing is lost. kproducer.status gives the cause, and kproducer.diagnose() the remedy.

      - alert: KproducerPaused
        expr: kproducer_state{state="paused"} and ignoring (state) kproducer_pending_messages > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Producer {{ $labels.producer }} of {{ $labels.database }} is paused, and messages wait.
          description: kproducer.status says why. If this server is the one to publish, call kproducer.resume().

      - alert: KproducerScheduleLate
        expr: kproducer_scheduled_overdue_seconds > 120
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Scheduled messages of producer {{ $labels.producer }} of {{ $labels.database }} are minutes late.
          description: The producer is paused or has not reached Kafka since it started, or an open transaction is cancelling them.

      - alert: KproducerMessagesHeld
        expr: kproducer_topic_held_messages > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Producer {{ $labels.producer }} of {{ $labels.database }} holds {{ $value }} messages for {{ $labels.topic }}.
          description: kproducer.held gives the reasons. Mend the cause, then retry or discard them.

      - alert: KproducerBacklogLarge
        expr: kproducer_pending_bytes > 10 * 1024 ^ 3
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The backlog of producer {{ $labels.producer }} of {{ $labels.database }} exceeds 10 GB.
          description: It grows until it is delivered. Check the disk, and consider backlog.max.bytes.

      - alert: KproducerDeliverySlow
        expr: histogram_quantile(0.99, rate(kproducer_delivery_latency_seconds_bucket[5m])) > 5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Producer {{ $labels.producer }} of {{ $labels.database }} takes over 5 s to deliver.
          description: Look for a slow or throttling broker in kproducer.brokers, or a lagging synchronous standby.

      - alert: KproducerLoginFailing
        expr: rate(kproducer_failed_authentications_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Brokers refuse the login of producer {{ $labels.producer }} of {{ $labels.database }}.
          description: Open connections may still work. Renew the credentials before they close.

      - alert: KproducerCaptureBroken
        expr: kproducer_capture_state{state!~"active|needs backfill"}
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The capture of {{ $labels.table }} in {{ $labels.database }}: {{ $labels.state }}."
          description: Its topic may disagree with the table. kproducer.captures gives the cause and the remedy.

      - alert: KproducerBackfillNeeded
        expr: kproducer_capture_state{state="needs backfill"}
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The topic of {{ $labels.table }} in {{ $labels.database }} lacks rows, or has old ones.
          description: Unless a backfill is running, CALL kproducer.backfill_all().

      - alert: KproducerMetricsMissing
        expr: >-
          time() - kproducer_collected_timestamp_seconds > 300
          or (kproducer_collected_timestamp_seconds offset 1h unless on (database, producer) kproducer_collected_timestamp_seconds)
          or absent(kproducer_collected_timestamp_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The metrics of kproducer are stale or absent. {{ $labels.database }}
          description: No other alert can fire. Check the job that calls kproducer.prometheus().
