# Alerts on the metrics of `agentctl status all --prometheus`. Name this file in `rule_files`.
# Each alert of an agent has its `host` and its `label_*` labels, for Alertmanager to route by.
groups:
  - name: agentctl-work
    rules:
      - alert: AgentJobFailing
        expr: agentctl_job_failures > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: job {{ $labels.job_name }} is failing"
          description: "Run agentctl jobs {{ $labels.agent }} --failed"
      - alert: AgentJobOverdue
        expr: agentctl_job_overdue == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: job {{ $labels.job_name }} has not started"
          description: "Run agentctl doctor {{ $labels.agent }}"
      - alert: AgentSessionStuck
        expr: agentctl_sessions_stuck > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: a session repeats one failure"
          description: "Run agentctl status {{ $labels.agent }}"
      - alert: AgentRefusedByItsProvider
        expr: agentctl_provider_refusing{cause!="rate_limit"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: {{ $labels.runtime }} is refused ({{ $labels.cause }})"
          description: "Run agentctl status {{ $labels.agent }}"
      - alert: AgentRateLimited
        expr: agentctl_provider_refusing{cause="rate_limit"} == 1
        # Longer than the hour for which one refusal is remembered.
        for: 75m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: {{ $labels.runtime }} is rate-limited"
          description: "Run agentctl status {{ $labels.agent }}"
  - name: agentctl-learning
    rules:
      - alert: AgentNotLearning
        expr: agentctl_fault{code!~"job_failing|job_overdue|session_stuck|provider_refusing"} == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: {{ $labels.code }}"
          description: "Run agentctl doctor {{ $labels.agent }}"
      - alert: AgentNearItsBudget
        expr: agentctl_spent > 0.7 * agentctl_budget
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: learning has used over 70% of its {{ $labels.unit }}"
          description: "Run agentctl status {{ $labels.agent }}"
      - alert: AgentWaitsForAPerson
        expr: sum without (status) (agentctl_candidates{status!="pending"}) > 0
        for: 3d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: candidates wait for a decision"
          description: "Run sudo agentctl curate review {{ $labels.agent }}"
      - alert: AgentFollowsAContradictedLesson
        expr: agentctl_lessons_contradicted > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }}: a person has contradicted a live lesson"
          description: "Run agentctl status {{ $labels.agent }}"
  - name: agentctl-monitoring
    rules:
      - alert: AgentNotAnswering
        expr: agentctl_up == 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }} does not answer"
          description: "Run agentctl doctor {{ $labels.agent }}"
      - alert: AgentAnswersInPart
        expr: agentctl_query_error == 1 and ignoring (code) agentctl_up == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} on {{ $labels.host }} cannot be checked in full: {{ $labels.code }}"
          description: "Run agentctl status {{ $labels.agent }}"
      - alert: AgentctlStatusIsOld
        expr: time() - agentctl_status_timestamp_seconds > 1800 or absent(agentctl_status_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "agentctl's metrics are missing, or over 30 minutes old"
          description: "Check the crontab line that runs agentctl status all --prometheus"
