# Prometheus alert rules for leasefs. Name this file under `rule_files`, and scrape `metrics_address`
# as the job "leasefs".
groups:
  - name: leasefs
    rules:
      - alert: LeasefsDown
        expr: up{job="leasefs"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "leasefs on {{ $labels.instance }} does not answer"
          description: Nothing may be renewing this host's leases.

      - alert: LeasefsTaskNotReady
        expr: leasefs_task_ready == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Task {{ $labels.task }} lacks a usable secret"
          description: "`leasefs status {{ $labels.task }}` names the secret and the cause."

      # A fresh lease is renewed or replaced in time, however short it is.
      - alert: LeasefsLeaseEnding
        expr: >-
          leasefs_secret_expiry_seconds < 900
          and ignoring (state) leasefs_secret_state{state=~"stale|expired|withheld"}
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.path }} of task {{ $labels.task }} can't be renewed"
          description: Its lease has less than 15 minutes left.

      - alert: LeasefsSecretStale
        expr: leasefs_secret_state{state="stale"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} of task {{ $labels.task }} is stale"
          description: The task runs on the last good value.

      - alert: LeasefsServerDown
        expr: leasefs_server_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.provider }} at {{ $labels.address }} is unavailable"
          description: Tasks keep their values until their leases end.

      - alert: LeasefsEnvironmentBehind
        expr: leasefs_task_environment_behind == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Task {{ $labels.task }} runs with variables that were replaced"
          description: Restart it before the old lease ends.

      - alert: LeasefsChangeRejected
        expr: leasefs_task_rejected_blocks > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "A change to task {{ $labels.task }} was rejected"
          description: "It runs on the last good value. `leasefs status {{ $labels.task }}` names the block."

      - alert: LeasefsActionFailed
        expr: leasefs_task_action_failed == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A script, signal or restart of task {{ $labels.task }} fails"
          description: The process may still use a value that was replaced.

      # Long enough for a group to restart one at a time.
      - alert: LeasefsChangeNotApplied
        expr: >-
          leasefs_task_applied == 0
          unless leasefs_task_action_failed == 1
          unless leasefs_task_rejected_blocks > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Nothing has acted on a change to task {{ $labels.task }}"
          description: Its notifier is not running, or waits for its group's turn.

      - alert: LeasefsRevocationsStuck
        expr: leasefs_revocations_due > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Revocations at {{ $labels.address }} are not getting through"
          description: Credentials that no task uses are still valid.

      - alert: LeasefsWorkerRestarting
        expr: increase(leasefs_worker_restarts_total[15m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "The worker on {{ $labels.instance }} keeps being replaced"
          description: The daemon's log says why.

      - alert: LeasefsAuditDropping
        expr: increase(leasefs_audit_dropped_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The audit log on {{ $labels.instance }} is losing lines"
          description: Its disk is full or slow, or the file can't be opened.
