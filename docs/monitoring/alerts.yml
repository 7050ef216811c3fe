# Example alerts for Beehive's metrics. They expect the scrape job to be called `beehive`.
groups:
  - name: beehive
    rules:
      - alert: BeehiveDown
        expr: up{job="beehive"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The service on {{ $labels.instance }} does not answer. Run `beehive doctor` there.

      - alert: BeehiveRelayUnreachable
        expr: beehive_relay_connected == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not reach its relay, so it cannot send DMs either."

      - alert: BeehiveDiskShort
        expr: beehive_disk_free_bytes < 2^30 and beehive_disk_free_bytes < beehive_disk_size_bytes / 4
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The disk of {{ $labels.instance }} has {{ $value | humanize1024 }}B free.

      - alert: BeehiveAgentInTrouble
        expr: beehive_agent_trouble == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} cannot work ({{ $labels.kind }}). Run `beehive agent show {{ $labels.agent }}`."

      - alert: BeehiveAgentOffline
        expr: beehive_agent_state{state="offline"} == 1 and on (job, instance) beehive_relay_connected == 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} does not hear the relay, though its host does."

      - alert: BeehiveMentionsFailing
        expr: >-
          sum without (outcome) (increase(beehive_mentions_total{outcome="failed"}[1h])) >= 3
          and
          sum without (outcome) (increase(beehive_mentions_total{outcome="failed"}[1h]))
          > sum without (outcome) (increase(beehive_mentions_total{outcome="answered"}[1h]))
        labels:
          severity: warning
        annotations:
          summary: Most mentions of {{ $labels.agent }} fail. Run `beehive agent logs {{ $labels.agent }}`.

      - alert: BeehiveSpendingFast
        expr: sum without (model) (increase(beehive_model_cost_dollars_total[1h])) > 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.agent }} has spent over $10 in an hour."
