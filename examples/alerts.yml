# Prometheus alerts for a master that is scraped as the job `brine`. Adjust the numbers to your fleet.
groups:
  - name: brine
    rules:
      - alert: BrineMasterDown
        expr: up{job="brine"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The master does not answer. Runs go on, and their outcomes wait on the minions.

      - alert: BrineMasterNotReady
        expr: brine_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The master cannot store jobs. Its log has the cause.

      - alert: BrineMinionsAway
        expr: sum(brine_links) / max(brine_keys{state="accepted"}) < 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the minions have no link. `brine minions` lists them.

      - alert: BrineRunsLost
        expr: increase(brine_runs_ended_total{status="lost"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A minion went silent in mid-run. `brine jobs list --status lost` has the job.

      # Not by its increase: the master finds it out as it starts, before the first scrape.
      - alert: BrineStoreWentBack
        expr: brine_store_rollbacks_total > 0
        labels: {severity: critical}
        annotations:
          summary: The store has lost commits. The master's log says whether revocations went with them.

      - alert: BrineLinksNearLimit
        expr: brine_links / brine_max_links > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Raise the master's hard limit on open files before it turns minions away.

      - alert: BrineStoreSlow
        expr: histogram_quantile(0.9, rate(brine_commit_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take over a second, and every job waits for several.

      - alert: BrineDiskNearlyFull
        expr: brine_store_free_bytes < 1e9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The store's disk has under 1 GB left. When it is full, new jobs are refused.
