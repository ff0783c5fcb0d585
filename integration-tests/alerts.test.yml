# For `promtool test rules`: all is well for 20 minutes, and then nothing is.
rule_files: [../examples/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="brine"}', values: 1x20 0x30}
      - {series: brine_ready, values: 1x20 0x30}
      - {series: brine_links, values: 100x20 80x30}
      - {series: brine_max_links, values: 1000x20 85x30}
      - {series: 'brine_keys{state="accepted"}', values: 100x50}
      - {series: 'brine_runs_ended_total{status="lost"}', values: 0x20 0+1x30}
      - {series: 'brine_commit_duration_seconds_bucket{le="1"}', values: 0+9x20 180x30}
      - {series: 'brine_commit_duration_seconds_bucket{le="5"}', values: 0+9x50}
      - {series: 'brine_commit_duration_seconds_bucket{le="+Inf"}', values: 0+9x50}
      - {series: brine_store_rollbacks_total, values: 0x20 1x30}
      - {series: brine_store_free_bytes, values: 5000000000x20 900000000x30}
    promql_expr_test:
      - {eval_time: 20m, expr: count(ALERTS) or vector(0), exp_samples: [{labels: '{}', value: 0}]}
      - eval_time: 45m
        expr: count(ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{}', value: 8}]
