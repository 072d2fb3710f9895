# Example Prometheus rules. Load the file, or set prometheusRule.enabled in the chart.
groups:
  - name: reselect
    rules:
      - alert: SelectorMigrationStalled
        expr: sum by (reason) (reselect_stalled_migrations) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A migration is stalled with {{ $labels.reason }}. `reselect status -A` names it."
      - alert: SelectorMigrationSuspendsAutoscaler
        expr: sum(reselect_suspended_autoscalers{phase=~"Blocked|Paused"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            A stalled or paused migration keeps its workload at a fixed size. `reselect status -A` names it.
            Resume or abort it, or scale the source by hand.
      - alert: SelectorHandOverIsLong
        expr: max(reselect_longest_handover_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: A workload has had no controller for two minutes. Its pods serve, but may not be replaced.
      - alert: SelectorIsPinnedForLong
        expr: max(reselect_longest_pin_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: >-
            A Service, budget or policy has waited 15 minutes for its pods. `reselect status -A` names it. Fix the
            workload, revert the selector, or annotate the object with reselect.io/automatic=disabled.
      - alert: ReselectHasNoLeader
        expr: (sum(reselect_leader) or vector(0)) < 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No replica runs migrations.
      - alert: ReselectRequestsFail
        expr: sum(rate(reselect_errors_total{kind!="conflict"}[5m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing or failing the operator's requests.
