# For kube-state-metrics' --custom-resource-state-config-file. It needs to list and watch both kinds, and CRDs.
# No metric sets nilIsZero: a figure that was not measured is an absent series.
kind: CustomResourceStateMetrics
spec:
  resources:
  - groupVersionKind: {group: kueuebench.io, version: v1alpha1, kind: BenchmarkRun}
    metricNamePrefix: kube_benchmarkrun
    errorLogV: 10
    labelsFromPath:
      name: [metadata, name]
      namespace: [metadata, namespace]
    metrics:
    - name: phase
      help: The run's phase.
      each:
        type: StateSet
        stateSet: {labelName: phase, path: [status, phase], list: [Pending, Running, Completed, Failed, Cancelled]}
    - name: verdict
      help: The run's verdict, once it has ended.
      each:
        type: StateSet
        stateSet: {labelName: verdict, path: [status, verdict], list: [Passed, Failed, Inconclusive]}
    - name: condition
      help: The run's conditions; 1 is True.
      each:
        type: Gauge
        gauge: {path: [status, conditions], valueFrom: [status], labelsFromPath: {type: [type], reason: [reason]}}
    - name: environment_info
      help: What the run was measured on.
      each:
        type: Info
        info:
          labelsFromPath:
            kueue_version: [status, environment, kueueVersion]
            kubernetes_version: [status, environment, kubernetesVersion]
    - name: finished_timestamp_seconds
      help: When the run ended.
      each:
        type: Gauge
        gauge: {path: [status, finishedAt]}
    - name: jobs_planned
      help: Jobs planned, over all steps.
      each:
        type: Gauge
        gauge: {path: [status, progress, total]}
    - name: jobs_finished
      help: Jobs that completed or failed.
      each:
        type: Gauge
        gauge: {path: [status, progress, finished]}
    - name: admission_latency_p50_milliseconds
      help: The median time from sending a Job to its first admission.
      each:
        type: Gauge
        gauge:
          path: [status, results]
          valueFrom: [admissionLatency, p50Milliseconds]
          labelsFromPath: {scenario: [scenario], variant: [variant], count: [count]}
    - name: admission_latency_p95_milliseconds
      help: The p95 of the time from sending a Job to its first admission.
      each:
        type: Gauge
        gauge:
          path: [status, results]
          valueFrom: [admissionLatency, p95Milliseconds]
          labelsFromPath: {scenario: [scenario], variant: [variant], count: [count]}
    - name: turnaround_p95_milliseconds
      help: The p95 of the time from sending a Job to its completion.
      each:
        type: Gauge
        gauge:
          path: [status, results]
          valueFrom: [turnaround, p95Milliseconds]
          labelsFromPath: {scenario: [scenario], variant: [variant], count: [count]}
    - name: completed_per_hour
      help: Completions over the time from the first send to the last ending.
      each:
        type: Gauge
        gauge:
          path: [status, results]
          valueFrom: [completedPerHour]
          labelsFromPath: {scenario: [scenario], variant: [variant], count: [count]}
    - name: kueue_peak_memory_bytes
      help: The highest resident memory of Kueue's leader.
      each:
        type: Gauge
        gauge:
          path: [status, results]
          valueFrom: [controlPlane, kueuePeakMemoryBytes]
          labelsFromPath: {scenario: [scenario], variant: [variant], count: [count]}
  - groupVersionKind: {group: kueuebench.io, version: v1alpha1, kind: BenchmarkSchedule}
    metricNamePrefix: kube_benchmarkschedule
    errorLogV: 10
    labelsFromPath:
      name: [metadata, name]
      namespace: [metadata, namespace]
    metrics:
    - name: condition
      help: The schedule's conditions; 1 is True.
      each:
        type: Gauge
        gauge: {path: [status, conditions], valueFrom: [status], labelsFromPath: {type: [type], reason: [reason]}}
    - name: last_verdict
      help: The verdict of the run that ended last.
      each:
        type: StateSet
        stateSet: {labelName: verdict, path: [status, lastRun, verdict], list: [Passed, Failed, Inconclusive]}
    - name: last_admission_latency_p95_milliseconds
      help: The highest admission latency p95 of the run that ended last.
      each:
        type: Gauge
        gauge: {path: [status, lastRun, admissionP95Milliseconds]}
    - name: last_success_timestamp_seconds
      help: When a run last passed.
      each:
        type: Gauge
        gauge: {path: [status, lastSuccessfulTime]}
    - name: next_run_timestamp_seconds
      help: The next slot.
      each:
        type: Gauge
        gauge: {path: [status, nextScheduleTime]}
