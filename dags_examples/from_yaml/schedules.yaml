defaults:
  owner: data-quality

dags:
  dq_all_rules:
    cron: "0 6 * * *"
  dq_parallel_levels:
    cron: "0 8 * * *"
    stages: [[1, 2]]
  dq_staged_levels:
    cron: "0 12 * * *"
    stages: [[1, 2], [3]]
  dq_ad_hoc:
    form: true
