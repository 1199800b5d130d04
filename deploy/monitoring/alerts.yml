groups:
  - name: habitus
    rules:
      - alert: HabitusDown
        expr: up{job="habitus"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The node does not answer.

      - alert: HabitusUnhealthy
        expr: habitus_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The node cannot take or analyze images. /healthz says why.

      - alert: HabitusDiskLow
        expr: habitus_disk_free_bytes - habitus_disk_reserve_bytes < 10 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Less than 10 GiB is left before images are refused.

      - alert: HabitusBacklog
        expr: habitus_queue_wait_seconds > 1800
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A study has waited more than 30 minutes for a worker.

      - alert: HabitusDestinationFailing
        expr: habitus_destination_failing_seconds > 1800
        labels: {severity: warning}
        annotations:
          summary: "Results have not reached {{ $labels.destination }} for 30 minutes."

      - alert: HabitusStudiesNeedAttention
        expr: habitus_studies{state=~"failed|incomplete|undelivered"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Studies are {{ $labels.state }}. Retry or discard them."

      - alert: HabitusRefusesImages
        expr: increase(habitus_objects_total{outcome="refused"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Images were refused. Look for image_refused in the log.

      - alert: HabitusTurnsSendersAway
        expr: increase(habitus_associations_total{outcome=~"denied|busy"}[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "Senders are turned away as {{ $labels.outcome }}."
