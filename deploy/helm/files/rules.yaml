# Compose mounts this file, and the chart wraps it in a PrometheusRule.
groups:
  - name: streamjobs
    rules:
      - alert: StreamjobsStalled
        expr: time() - streamjobs_last_progress_timestamp_seconds > 300 and streamjobs_consumer_lag > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has {{ $labels.stage }} work waiting and commits nothing"

      - alert: StreamjobsDown
        expr: |
          group by (namespace, job, stage) (last_over_time(streamjobs_partitions[6h]))
          unless group by (namespace, job, stage) (streamjobs_partitions > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker of {{ $labels.job }} owns a partition of {{ $labels.stage }}"

      - alert: StreamjobsKeepsRecovering
        expr: sum by (namespace, job, stage) (increase(streamjobs_recoveries_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps starting a partition of {{ $labels.stage }} again"

      - alert: StreamjobsLagGrowing
        expr: |
          sum by (namespace, job, stage) (streamjobs_consumer_lag) > 1000
          and deriv(sum by (namespace, job, stage) (streamjobs_consumer_lag)[10m:1m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is falling behind in {{ $labels.stage }}"

      - alert: StreamjobsDeadLetters
        expr: sum by (namespace, job, reason) (increase(streamjobs_dead_letters_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} is setting messages aside: {{ $labels.reason }}"

      - alert: StreamjobsTruncated
        expr: sum by (namespace, job, output) (increase(streamjobs_truncations_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "max_itemsets is cutting the {{ $labels.output }} sets of {{ $labels.job }} short"
