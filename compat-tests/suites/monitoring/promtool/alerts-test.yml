# For `promtool test rules`: the alerts whose expressions join several metrics.
rule_files: [../../../../packaging/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="spinnery-resourcemanager", instance="a"}', values: 1+0x60}
      - {series: 'up{job="spinnery-resourcemanager", instance="b"}', values: 1+0x60}
      - {series: 'spinnery_resourcemanager_active{instance="a"}', values: 1+0x9 0+0x50}
      - {series: 'spinnery_resourcemanager_active{instance="b"}', values: 0+0x19 1+0x40}
      - {series: 'spinnery_queue_applications{queue="stuck", kind="leaf", state="pending"}', values: 2+0x60}
      - {series: 'spinnery_queue_applications{queue="busy", kind="leaf", state="pending"}', values: 2+0x60}
      - {series: 'spinnery_queue_waiting_applications{queue="stuck", reason="no-room"}', values: 2+0x60}
      - {series: 'spinnery_queue_waiting_applications{queue="busy", reason="no-room"}', values: 2+0x60}
      - {series: 'spinnery_queue_containers_granted_total{queue="stuck"}', values: 7+0x60}
      - {series: 'spinnery_queue_containers_granted_total{queue="busy"}', values: 7+1x60}
      - {series: 'spinnery_queue_applications_ended_total{queue="stuck", kind="leaf", state="failed"}', values: 0+1x60}
      - {series: 'spinnery_queue_applications_ended_total{queue="stuck", kind="leaf", state="finished"}', values: 0+0x60}
      - {series: 'spinnery_queue_applications_ended_total{queue="busy", kind="leaf", state="failed"}', values: 0+1x60}
      - {series: 'spinnery_queue_applications_ended_total{queue="busy", kind="leaf", state="finished"}', values: 0+9x60}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing", severity="critical"})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SpinneryNoActiveResourceManager"}', value: 1}
      - expr: count by (alertname, queue) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="SpinneryQueueStalled", queue="stuck"}', value: 1}
          - {labels: '{alertname="SpinneryApplicationsFailing", queue="stuck"}', value: 1}
