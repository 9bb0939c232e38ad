# Example Prometheus alert rules for `ktop export`. docs/alerts.md describes the metrics.
groups:
  - name: ktop-itself
    rules:
      - alert: KtopIsDown
        expr: absent(ktop_build_info)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No metrics come from ktop, so its other alerts cannot fire.

      - alert: KtopIsStale
        expr: ktop_stale == 1 or ktop_loading == 1 or time() - ktop_picture_timestamp_seconds > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ktop's picture of the cluster is out of date. ktop_unreadable names what it fails to read.

      - alert: KtopCannotReadJobs
        expr: ktop_reads_jobs == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: ktop may read neither jobs nor pods. `ktop doctor` prints the rights to ask for.

  - name: ktop-queues
    rules:
      - alert: KtopControllerHasStalled
        expr: ktop_problem_jobs{kind="stalled"} unless on (job, instance) ktop_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Jobs fit, and nothing starts them. See {{ $labels.id }} in `ktop problems -o json`."

      # It fires once for each root cause, however many jobs come and go behind it.
      - alert: KtopProblemNeedsAPerson
        expr: ktop_problem_jobs{kind!="stalled"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something will not clear by itself. See {{ $labels.id }} in `ktop problems -o json`."

      # A job is also counted in its LocalQueue and in the cohorts above, which would fire again.
      - alert: KtopLongWait
        expr: ktop_queue_oldest_wait_seconds{kind!~"Cohort|LocalQueue"} > 12 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A job has waited in {{ $labels.queue }} for more than 12 hours."

      - alert: KtopGpusIdleWhileJobsWait
        expr: |
          ktop_queue_gpus_idle{kind!~"Cohort|LocalQueue"} > 0
            and ignoring (state) ktop_queue_jobs{state="waiting"} > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.queue }} has jobs waiting, and idle GPUs: {{ $value }}."
