# These expect the scrape job to be named streamseg.
groups:
  - name: streamseg
    rules:
      - alert: StreamsegDown
        expr: up{job="streamseg"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not respond, so its streams are not analysed."

      - alert: StreamsegAbsent
        expr: absent(up{job="streamseg"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus finds no streamseg to scrape."

      - alert: StreamsegStreamDown
        expr: streamseg_stream_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.stream }} delivers no frames."

      - alert: StreamsegStreamFlapping
        expr: sum without (type) (increase(streamseg_events_total{type="stream.down"}[15m])) > 5
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} keeps losing its connection."

      - alert: StreamsegViewLost
        expr: streamseg_condition_active{condition=~"black|frozen|bars|silence|covered|defocused|blinded"} == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} is {{ $labels.condition }}."

      - alert: StreamsegCameraMoved
        expr: max_over_time(streamseg_condition_active{condition="moved"}[10m]) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} was turned to another view."

      - alert: StreamsegOverloaded
        expr: sum by (job, instance) (rate(streamseg_frames_shed_total[2m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is too slow for its streams, and drops frames."

      - alert: StreamsegClipsDropped
        expr: increase(streamseg_clips_dropped_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} could not record a clip in full. Check the disk space."

      - alert: StreamsegLabelsShed
        expr: rate(streamseg_labels_shed_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The text model is too slow for {{ $labels.stream }}, whose labels are unverified."

      - alert: StreamsegJournalFailing
        expr: streamseg_journal_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot write its journal; new events are only in memory."

      - alert: StreamsegSinkBehind
        expr: streamseg_sink_lag_seconds > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The sink {{ $labels.sink }} is over five minutes behind."

      - alert: StreamsegWatchedTwice
        expr: count by (job, stream) (streamseg_stream_up) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Several workers analyse {{ $labels.stream }}. Do they have the same worker count?"
