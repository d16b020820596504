groups:
  - name: tailfit
    rules:
      - alert: TailfitHasNoLeader
        expr: absent(tailfit_leader == 1) or max by (namespace, job) (tailfit_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No tailfit operator leads, so workloads without an HPA do not scale.
          description: Read the operator's log. To hand the workloads back, run tailfit release.
      - alert: TailfitIsNotReady
        expr: tailfit_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A tailfit operator cannot read its objectives or its lease.
          description: Its log and /readyz give the cause, such as a missing CRD or permission.
      - alert: TailfitObjectiveMissed
        expr: |
          max by (objective) (tailfit_condition{condition="ObjectiveMet"}) == 0
            and on (objective) tailfit_acting == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.objective }} has missed its objective for 10 minutes while tailfit acts."
          description: tailfit explain SERVICE says whether a bound, a quota or a slow dependency is the cause.
      - alert: TailfitCannotWork
        expr: max by (objective, condition) (tailfit_condition{condition=~"Ready|MetricsFresh"}) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The condition {{ $labels.condition }} of {{ $labels.objective }} is False."
          description: kubectl describe latencyobjective gives the cause.
      - alert: TailfitHasNoModel
        expr: max by (objective) (tailfit_condition{condition="ModelReady"}) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.objective }} has had no model for an hour."
          description: kubectl describe latencyobjective gives the cause.
      - alert: TailfitIsNotActing
        expr: max by (objective, workload) (tailfit_acting) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.objective }} should act on {{ $labels.workload }}, and does not."
          description: It may be paused, or another tool may own the workload. tailfit explain says which.
      - alert: TailfitContainerMayFail
        expr: max by (namespace, pod, container, reason) (tailfit_failure_warning) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.pod }} may soon end as {{ $labels.reason }}."
          description: kubectl describe pod has an Event with advice.
      - alert: TailfitContainerRunsOutOfMemory
        expr: max by (namespace, pod, container) (tailfit_failure_seconds_left{estimate="earliest"}) < 3600
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.pod }} may run out of memory in {{ $value | humanizeDuration }}."
          description: That is the earliest of a range. kubectl describe pod has an Event with the range, and with advice.
      - alert: TailfitCrashLoop
        expr: max by (namespace, pod, container, cause) (tailfit_crash_loop) == 1
        labels: {severity: warning}
        annotations:
          summary: "Restarts of {{ $labels.container }} in {{ $labels.namespace }}/{{ $labels.pod }} will keep failing ({{ $labels.cause }})."
          description: kubectl describe pod has an Event that says what to change.
