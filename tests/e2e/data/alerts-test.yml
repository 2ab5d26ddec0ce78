# For `promtool test rules`: a healthy task with a short lease, beside trouble of every kind.
rule_files: [../../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'leasefs_task_ready{task="well"}', values: 1x40 }
      - { series: 'leasefs_secret_state{task="well",path="db",state="fresh"}', values: 1x40 }
      - { series: 'leasefs_secret_expiry_seconds{task="well",path="db"}', values: 30x40 }
      - { series: 'leasefs_task_applied{task="well"}', values: 0x20 1x20 }
      - { series: 'leasefs_task_rejected_blocks{task="well"}', values: 0x40 }
      - { series: 'leasefs_task_action_failed{task="well"}', values: 0x30 1x2 0x6 }
      - { series: 'leasefs_task_applied{task="deaf"}', values: 0x40 }
      - { series: 'leasefs_task_applied{task="ill"}', values: 0x40 }
      - { series: 'leasefs_task_rejected_blocks{task="ill"}', values: 2x40 }
      - { series: 'leasefs_task_action_failed{task="ill"}', values: 1x40 }
      - { series: 'leasefs_task_ready{task="ill"}', values: 0x40 }
      - { series: 'leasefs_secret_state{task="ill",path="db",state="stale"}', values: 1x40 }
      - { series: 'leasefs_secret_expiry_seconds{task="ill",path="db"}', values: 2400-60x40 }
      - { series: 'leasefs_task_environment_behind{task="ill"}', values: 1x40 }
      - { series: 'up{job="leasefs"}', values: 0x40 }
      - { series: leasefs_server_up, values: 0x40 }
      - { series: leasefs_revocations_due, values: 3x40 }
      - { series: leasefs_worker_restarts_total, values: 0+1x40 }
      - { series: leasefs_audit_dropped_total, values: 0+1x40 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: "{}", value: 12 }]
      - expr: ALERTS{task="well"}
        eval_time: 40m
        exp_samples: []
      - expr: ALERTS{alertname="LeasefsLeaseEnding"}
        eval_time: 20m
        exp_samples: []
      - expr: count by (task) (ALERTS{alertname="LeasefsChangeNotApplied"})
        eval_time: 40m
        exp_samples: [{ labels: '{task="deaf"}', value: 1 }]
