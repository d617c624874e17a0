# Prometheus rules on the operator's /metrics. Scrape it with a token and with honor_labels (docs/dashboards.md).
groups:
- name: kueuebench.schedules
  rules:
  - alert: KueuebenchRegression
    expr: kueuebench_schedule_last_regressed == 1
    labels: {severity: warning}
    annotations:
      summary: Kueue got slower in {{ $labels.namespace }}/{{ $labels.schedule }}
      description: The last run was worse than its baseline by more than the noise. status.lastRun.message of the BenchmarkSchedule names the figure.
  - alert: KueuebenchRunFailed
    expr: kueuebench_schedule_last_verdict{verdict="Failed"} == 1 unless ignoring (verdict) kueuebench_schedule_last_regressed == 1
    labels: {severity: warning}
    annotations:
      summary: The last run of {{ $labels.namespace }}/{{ $labels.schedule }} failed
      description: It broke a threshold or a correctness check. status.lastRun.message of the BenchmarkSchedule says which.
  - alert: KueuebenchNotMeasuring
    expr: kueuebench_schedule_inconclusive_streak >= 3 and kueuebench_schedule_suspended == 0
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.namespace }}/{{ $labels.schedule }} gives no verdict"
      description: Its last {{ $value }} runs were Inconclusive, so a regression would go unseen. status.lastRun.message says why.
  - alert: KueuebenchScheduleStalled
    expr: kueuebench_schedule_ready == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.namespace }}/{{ $labels.schedule }} starts no runs"
      description: Its Stalled condition says what to fix.
  - alert: KueuebenchSlotMissed
    expr: time() - kueuebench_schedule_last_missed_timestamp_seconds < 6 * 3600
    labels: {severity: info}
    annotations:
      summary: "{{ $labels.namespace }}/{{ $labels.schedule }} missed a scheduled run"
      description: No run could start within startingDeadlineSeconds. The operator was down, or the run before was still active.
  - alert: KueuebenchHistoryNotStored
    expr: kueuebench_schedule_history_stored == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The history of {{ $labels.namespace }}/{{ $labels.schedule }} cannot be written
      description: Its new runs are not pruned until the history can be written. Its HistoryStored condition says why.
- name: kueuebench.operator
  rules:
  - alert: KueuebenchOperatorDown
    expr: absent(kueuebench_build_info)
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The kueuebench operator is not scraped
      description: It is down, or refuses the scraper's token. While it is down, no run starts.
  - alert: KueuebenchScrapesFailing
    expr: |
      sum by (source) (increase(kueuebench_scrapes_total{outcome="failed"}[30m])) >= 3
      and
      sum by (source) (increase(kueuebench_scrapes_total{outcome="failed"}[30m]))
        > sum by (source) (increase(kueuebench_scrapes_total{outcome="ok"}[30m]))
    labels: {severity: warning}
    annotations:
      summary: The operator cannot read the metrics of {{ $labels.source }}
      description: Most scrapes fail, so runs lack their control-plane figures. Check the operator's settings and network policies.
  - alert: KueuebenchWatchGaps
    expr: sum(increase(kueuebench_watch_gaps_total[1h])) >= 3
    labels: {severity: info}
    annotations:
      summary: The recorder's watches keep breaking
      description: A gap makes its run Inconclusive. Look for apiserver restarts, or a proxy that ends long connections.
  - alert: KueuebenchRecorderLate
    expr: histogram_quantile(0.99, sum by (le) (rate(kueuebench_recorder_lag_seconds_bucket[15m]))) > 0.25
    labels: {severity: warning}
    annotations:
      summary: The operator takes its timestamps late
      description: Recorded latencies are too long by the same amount. Give the operator more CPU.
  - alert: KueuebenchVolumeAlmostFull
    expr: kueuebench_volume_free_bytes / kueuebench_volume_size_bytes < 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The artifact volume is over 90% full
      description: Enlarge it, delete old runs, or shorten the limit artifactRetention.
  - alert: KueuebenchNamespaceAlmostFull
    expr: kueuebench_namespace_volume_used_bytes / kueuebench_namespace_volume_limit_bytes > 0.9
    for: 15m
    labels: {severity: info}
    annotations:
      summary: Namespace {{ $labels.namespace }} has used over 90% of its room for artifacts
      description: At the limit artifactBytes its runs are refused. Delete old runs, or raise the limit.
