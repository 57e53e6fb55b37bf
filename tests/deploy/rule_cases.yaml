# For `promtool test rules`. In each case the job `bad` must alert and the others must not.
rule_files: [../../deploy/helm/files/rules.yaml]
tests:
  - name: stalled with work waiting, but not when idle, just woken or committing
    interval: 1m
    input_series:
      - {series: 'streamjobs_consumer_lag{job="bad", stage="mine"}', values: 5x20}
      - {series: 'streamjobs_last_progress_timestamp_seconds{job="bad", stage="mine"}', values: 0x20}
      - {series: 'streamjobs_consumer_lag{job="idle", stage="mine"}', values: 0x20}
      - {series: 'streamjobs_last_progress_timestamp_seconds{job="idle", stage="mine"}', values: 0x20}
      - {series: 'streamjobs_consumer_lag{job="woken", stage="mine"}', values: 0x9 5}
      - {series: 'streamjobs_last_progress_timestamp_seconds{job="woken", stage="mine"}', values: 0x20}
      - {series: 'streamjobs_consumer_lag{job="busy", stage="mine"}', values: 5x20}
      - {series: 'streamjobs_last_progress_timestamp_seconds{job="busy", stage="mine"}', values: 0+60x20}
    alert_rule_test:
      - {alertname: StreamjobsStalled, eval_time: 5m}
      - alertname: StreamjobsStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, stage: mine, severity: critical}
            exp_annotations: {summary: bad has mine work waiting and commits nothing}

  - name: down when the last worker goes, but not with a spare or after a restart
    interval: 1m
    input_series:
      - {series: 'streamjobs_partitions{job="bad", stage="mine"}', values: 4x5 stale}
      - {series: 'streamjobs_partitions{job="spare", stage="mine", instance="a"}', values: 4x20}
      - {series: 'streamjobs_partitions{job="spare", stage="mine", instance="b"}', values: 0x20}
      - {series: 'streamjobs_partitions{job="restarted", stage="mine"}', values: 4x9 stale 0 0 4}
    alert_rule_test:
      - alertname: StreamjobsDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, stage: mine, severity: critical}
            exp_annotations: {summary: No worker of bad owns a partition of mine}

  - name: recovering again and again, but not once
    interval: 1m
    input_series:
      - {series: 'streamjobs_recoveries_total{job="bad", stage="mine"}', values: 0+3x20}
      - {series: 'streamjobs_recoveries_total{job="once", stage="mine"}', values: 0x17 1x3}
    alert_rule_test:
      - alertname: StreamjobsKeepsRecovering
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, stage: mine, severity: warning}
            exp_annotations: {summary: bad keeps starting a partition of mine again}

  - name: lag that grows, but not lag that is small or shrinks
    interval: 1m
    input_series:
      - {series: 'streamjobs_consumer_lag{job="bad", stage="ingest"}', values: 0+500x30}
      - {series: 'streamjobs_consumer_lag{job="small", stage="ingest"}', values: 0+5x30}
      - {series: 'streamjobs_consumer_lag{job="shrinking", stage="ingest"}', values: 90000-500x30}
    alert_rule_test:
      - {alertname: StreamjobsLagGrowing, eval_time: 10m}
      - alertname: StreamjobsLagGrowing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: bad, stage: ingest, severity: warning}
            exp_annotations: {summary: bad is falling behind in ingest}

  - name: new dead letters and truncations, but not old ones
    interval: 1m
    input_series:
      - {series: 'streamjobs_dead_letters_total{job="bad", reason="late"}', values: 0x5 1x20}
      - {series: 'streamjobs_dead_letters_total{job="old", reason="late"}', values: 7x25}
      - {series: 'streamjobs_truncations_total{job="bad", output="closed"}', values: 0x5 1x20}
      - {series: 'streamjobs_truncations_total{job="restarted", output="closed"}', values: 7x5 0x20}
    alert_rule_test:
      - alertname: StreamjobsDeadLetters
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: bad, reason: late, severity: warning}
            exp_annotations: {summary: "bad is setting messages aside: late"}
      - alertname: StreamjobsTruncated
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: bad, output: closed, severity: warning}
            exp_annotations: {summary: max_itemsets is cutting the closed sets of bad short}
      - {alertname: StreamjobsDeadLetters, eval_time: 20m}
      - {alertname: StreamjobsTruncated, eval_time: 20m}
