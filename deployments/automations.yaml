# `python deployments/automate.py BLOCK` registers these and has each one notify through BLOCK,
# with its description as the message.
automations:
  - name: "afterrun: a job has findings"
    description: >-
      {{ event.resource.name }}: {{ event.payload.summary }}. {{ event.payload.worst }}
      Report: {{ event.payload.report }}
    trigger:
      type: event
      posture: Reactive
      expect: [afterrun.job.findings]
      match: {prefect.resource.id: "afterrun.job.*"}
      for_each: [prefect.resource.id]
      threshold: 1
    actions: [{type: do-nothing}]

  - name: "afterrun: a run failed"
    description: "{{ flow_run.name }} is {{ flow_run.state.name }}: {{ flow_run.state.message }}"
    trigger:
      type: event
      posture: Reactive
      expect: [prefect.flow-run.Failed, prefect.flow-run.Crashed, prefect.flow-run.TimedOut]
      match: {prefect.resource.id: "prefect.flow-run.*"}
      match_related: {prefect.resource.role: flow, prefect.resource.name: "afterrun-*"}
      for_each: [prefect.resource.id]
      threshold: 1
    actions: [{type: do-nothing}]

  # A run whose worker died stays Running, and keeps the next night waiting for its slot.
  - name: "afterrun: a run lost its heartbeat"
    description: "{{ flow_run.name }} has been silent for nine minutes, and was marked as crashed."
    trigger:
      type: event
      posture: Proactive
      after: [prefect.flow-run.heartbeat]
      expect: ["prefect.flow-run.*"]
      match: {prefect.resource.id: "prefect.flow-run.*"}
      match_related: {prefect.resource.role: flow, prefect.resource.name: "afterrun-*"}
      for_each: [prefect.resource.id]
      threshold: 1
      within: 540  # three heartbeats
    actions:
      - {type: change-flow-run-state, state: CRASHED, message: The run stopped sending heartbeats.}
