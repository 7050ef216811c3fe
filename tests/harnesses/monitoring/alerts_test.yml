# For `promtool test rules`. The host `ill` has each fault, and `well` comes close to each.
rule_files:
  - ../../../docs/monitoring/alerts.yml
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="beehive", instance="ill"}', values: 0x60 }
      - { series: 'up{job="beehive", instance="well"}', values: 1x57 0x2 }
      - { series: 'beehive_relay_connected{instance="ill"}', values: 0x60 }
      - { series: 'beehive_relay_connected{instance="well"}', values: 1x60 }
      - { series: 'beehive_disk_free_bytes{instance="ill"}', values: 524288000x60 }
      - { series: 'beehive_disk_size_bytes{instance="ill"}', values: 20000000000x60 }
      - { series: 'beehive_disk_free_bytes{instance="well"}', values: 524288000x60 }
      - { series: 'beehive_disk_size_bytes{instance="well"}', values: 1000000000x60 }
      - { series: 'beehive_agent_trouble{agent="a", kind="budget"}', values: 1x60 }
      - { series: 'beehive_agent_trouble{agent="b", kind="quota"}', values: _x55 1x5 }
      - { series: 'beehive_agent_state{instance="well", agent="a", state="offline"}', values: 1x60 }
      - { series: 'beehive_agent_state{instance="ill", agent="b", state="offline"}', values: 1x60 }
      - { series: 'beehive_mentions_total{agent="a", outcome="failed"}', values: 0+2x60 }
      - { series: 'beehive_mentions_total{agent="a", outcome="answered"}', values: 0+1x60 }
      - { series: 'beehive_mentions_total{agent="b", outcome="failed"}', values: 0+1x60 }
      - { series: 'beehive_mentions_total{agent="b", outcome="answered"}', values: 0+2x60 }
      - { series: 'beehive_mentions_total{agent="c", outcome="failed"}', values: 0x30 1x30 }
      - { series: 'beehive_mentions_total{agent="c", outcome="answered"}', values: 0x60 }
      - { series: 'beehive_model_cost_dollars_total{agent="a", model="m"}', values: 0+0.1x60 }
      - { series: 'beehive_model_cost_dollars_total{agent="a", model="n"}', values: 0+0.1x60 }
      - { series: 'beehive_model_cost_dollars_total{agent="b", model="m"}', values: 500+0.1x60 }
    alert_rule_test:
      - alertname: BeehiveDown
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: critical, job: beehive, instance: ill }
            exp_annotations:
              summary: The service on ill does not answer. Run `beehive doctor` there.
      - alertname: BeehiveRelayUnreachable
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: critical, instance: ill }
            exp_annotations:
              summary: ill does not reach its relay, so it cannot send DMs either.
      - alertname: BeehiveDiskShort
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: critical, instance: ill }
            exp_annotations:
              summary: The disk of ill has 500MiB free.
      - alertname: BeehiveAgentInTrouble
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, agent: a, kind: budget }
            exp_annotations:
              summary: a cannot work (budget). Run `beehive agent show a`.
      - alertname: BeehiveAgentOffline
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, instance: well, agent: a, state: offline }
            exp_annotations:
              summary: a does not hear the relay, though its host does.
      - alertname: BeehiveMentionsFailing
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, agent: a }
            exp_annotations:
              summary: Most mentions of a fail. Run `beehive agent logs a`.
      - alertname: BeehiveSpendingFast
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: warning, agent: a }
            exp_annotations:
              summary: a has spent over $10 in an hour.
