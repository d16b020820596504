# promtool test rules deploy/alerts-test.yaml
rule_files: [chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'tailfit_leader{pod="a"}', values: 1x20 0x20}
      - {series: 'tailfit_condition{objective="acts", condition="ObjectiveMet"}', values: 0x40}
      - {series: 'tailfit_condition{objective="recommends", condition="ObjectiveMet"}', values: 0x40}
      - {series: 'tailfit_acting{objective="acts", workload="web"}', values: 1x40}
    promql_expr_test:
      - expr: count by (alertname, objective) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="TailfitObjectiveMissed", objective="acts"}', value: 1}]
      - expr: group(ALERTS{alertname="TailfitHasNoLeader", alertstate="firing"})
        eval_time: 25m
        exp_samples: [{labels: "{}", value: 1}]
  - interval: 1m
    input_series:
      - {series: 'tailfit_leader', values: 1x10}
      - {series: 'tailfit_failure_seconds_left{pod="soon", estimate="earliest"}', values: 1800x10}
      - {series: 'tailfit_failure_seconds_left{pod="later", estimate="earliest"}', values: 7200x10}
      - {series: 'tailfit_crash_loop{pod="loops", cause="command"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, pod) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="TailfitContainerRunsOutOfMemory", pod="soon"}', value: 1}
          - {labels: '{alertname="TailfitCrashLoop", pod="loops"}', value: 1}
