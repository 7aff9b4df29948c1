---
# Prometheus's rules for the metrics in torchyard.prom. docs/reference/problems.md has the remedy for each code.
groups:
  - name: torchyard
    rules:
      - alert: TorchyardHardwareFailed
        expr: torchyard_problem{category="hardware", severity="error"} == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.code }} {{ $labels.pci_address }}"

      - alert: TorchyardHardwareWarning
        expr: torchyard_problem{category="hardware", severity="warning"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.code }} {{ $labels.pci_address }}"

      - alert: TorchyardSickNodeGetsJobs
        expr: torchyard_problem{code=~"drain_limited|drain_failed"} == 1 and on (instance) torchyard_healthy == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is sick, and could not be drained ({{ $labels.code }})"

      - alert: TorchyardPyTorchBroken
        expr: torchyard_problem{category!="hardware", severity="error"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $labels.code }}, which blames its {{ $labels.category }}"

      # For nodes that check themselves. If only playbooks check yours, allow the time between two runs.
      - alert: TorchyardNotChecked
        expr: time() - torchyard_last_test_timestamp_seconds{test="health"} > 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not been checked for over an hour"
