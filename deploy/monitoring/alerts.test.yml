# promtool test rules alerts.test.yml
# Each alert is checked before it fires and when it does. The other series are negative cases.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="streamseg",instance="a"}', values: 1 0x9 }
      - { series: 'up{job="streamseg",instance="restarted"}', values: 1 1 0 1x7 }
      - { series: 'up{job="other",instance="b"}', values: 0x10 }
    alert_rule_test:
      - { alertname: StreamsegDown, eval_time: 2m }
      - alertname: StreamsegDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: streamseg, instance: a }
            exp_annotations: { summary: "a does not respond, so its streams are not analysed." }

  - interval: 1m
    input_series:
      - { series: 'up{job="streamseg",instance="a"}', values: 1 stale }
    alert_rule_test:
      - { alertname: StreamsegAbsent, eval_time: 5m }
      - alertname: StreamsegAbsent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: critical, job: streamseg }
            exp_annotations: { summary: "Prometheus finds no streamseg to scrape." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_stream_up{stream="door"}', values: 1 0x9 }
      - { series: 'streamseg_stream_up{stream="yard"}', values: 1 1 0 1x7 }
    alert_rule_test:
      - { alertname: StreamsegStreamDown, eval_time: 2m }
      - alertname: StreamsegStreamDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, stream: door }
            exp_annotations: { summary: "door delivers no frames." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_events_total{type="stream.down",stream="door"}', values: 0+1x20 }
      - { series: 'streamseg_events_total{type="stream.down",stream="yard"}', values: 0 1x19 }
    alert_rule_test:
      - { alertname: StreamsegStreamFlapping, eval_time: 3m }
      - alertname: StreamsegStreamFlapping
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door }
            exp_annotations: { summary: "door keeps losing its connection." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_condition_active{stream="door",condition="covered"}', values: 0 1x9 }
      - { series: 'streamseg_condition_active{stream="yard",condition="blinded"}', values: 0 1x9 }
      - { series: 'streamseg_condition_active{stream="door",condition="activity"}', values: 1x10 }
    alert_rule_test:
      - { alertname: StreamsegViewLost, eval_time: 1m }
      - alertname: StreamsegViewLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door, condition: covered }
            exp_annotations: { summary: "door is covered." }
          - exp_labels: { severity: warning, stream: yard, condition: blinded }
            exp_annotations: { summary: "yard is blinded." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_condition_active{stream="door",condition="moved"}', values: 0 0 1 0x7 }
    alert_rule_test:
      - { alertname: StreamsegCameraMoved, eval_time: 1m }
      - alertname: StreamsegCameraMoved
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door, condition: moved }
            exp_annotations: { summary: "door was turned to another view." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_frames_shed_total{instance="a",stream="door"}', values: 0+60x20 }
      - { series: 'streamseg_frames_shed_total{instance="b",stream="yard"}', values: 0 60x19 }
    alert_rule_test:
      - { alertname: StreamsegOverloaded, eval_time: 9m }
      - alertname: StreamsegOverloaded
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "a is too slow for its streams, and drops frames." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_journal_up{instance="a"}', values: 1 0x9 }
      - { series: 'streamseg_journal_up{instance="b"}', values: 1x10 }
    alert_rule_test:
      - { alertname: StreamsegJournalFailing, eval_time: 1m }
      - alertname: StreamsegJournalFailing
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: "a cannot write its journal; new events are only in memory." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_sink_lag_seconds{sink="mqtt"}', values: 0+60x10 }
      - { series: 'streamseg_sink_lag_seconds{sink="alarms"}', values: 2x10 }
    alert_rule_test:
      - { alertname: StreamsegSinkBehind, eval_time: 5m }
      - alertname: StreamsegSinkBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: warning, sink: mqtt }
            exp_annotations: { summary: "The sink mqtt is over five minutes behind." }

  - interval: 1m
    input_series:
      - { series: 'streamseg_stream_up{instance="a",stream="door"}', values: 1x20 }
      - { series: 'streamseg_stream_up{instance="b",stream="door"}', values: 1x20 }
      - { series: 'streamseg_stream_up{instance="b",stream="yard"}', values: 1x20 }
    alert_rule_test:
      - { alertname: StreamsegWatchedTwice, eval_time: 14m }
      - alertname: StreamsegWatchedTwice
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door }
            exp_annotations: { summary: "Several workers analyse door. Do they have the same worker count?" }

  - interval: 1m
    input_series:
      - { series: 'streamseg_clips_dropped_total{stream="door"}', values: 0 0 0 1x20 }
      - { series: 'streamseg_clips_dropped_total{stream="yard"}', values: 0x23 }
    alert_rule_test:
      - { alertname: StreamsegClipsDropped, eval_time: 2m }
      - alertname: StreamsegClipsDropped
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door }
            exp_annotations: { summary: "door could not record a clip in full. Check the disk space." }
      - { alertname: StreamsegClipsDropped, eval_time: 20m }

  - interval: 1m
    input_series:
      - { series: 'streamseg_labels_shed_total{stream="door"}', values: 0+5x15 }
      - { series: 'streamseg_labels_shed_total{stream="burst"}', values: 0 5x14 }
    alert_rule_test:
      - { alertname: StreamsegLabelsShed, eval_time: 9m }
      - alertname: StreamsegLabelsShed
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: warning, stream: door }
            exp_annotations: { summary: "The text model is too slow for door, whose labels are unverified." }
