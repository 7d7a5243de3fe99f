# Register with:
#   prefect work-pool create afterrun --type process
#   prefect --no-prompt deploy --prefect-file deployments/prefect.yaml --all
# docs/deploying.md has the rest.
name: afterrun
pull: []  # workers import the installed package; there is no code to fetch

definitions:
  work_pool: &work_pool
    name: afterrun
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
        PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS: "false"

deployments:
  - name: nightly
    entrypoint: afterrun.flows.nightly:nightly
    work_pool: *work_pool
    parameters:
      root: /jobs  # the folder whose sub-folders are jobs
    schedules:
      - {slug: nightly, cron: "30 2 * * *", timezone: UTC}
    # A late night waits. CANCEL_NEW would cancel every night after one that a dead worker left.
    concurrency_limit: {limit: 1, collision_strategy: ENQUEUE}

  - {name: manual, entrypoint: "afterrun.flows.job:job", work_pool: *work_pool}
  - {name: manual, entrypoint: "afterrun.flows.stages:analyze", work_pool: *work_pool}
  - {name: manual, entrypoint: "afterrun.flows.stages:verify", work_pool: *work_pool}
  - {name: manual, entrypoint: "afterrun.flows.stages:check_env", work_pool: *work_pool}
  - {name: manual, entrypoint: "afterrun.flows.stages:convert", work_pool: *work_pool}
