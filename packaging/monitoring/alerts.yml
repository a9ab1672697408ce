# Prometheus's alert rules for Spinnery. The scrape jobs must be named as in docs/monitoring.md.
# If one Prometheus watches several clusters, give each one's targets a label named cluster.
groups:
  - name: spinnery
    rules:
      - alert: SpinneryDaemonDown
        expr: up{job=~"spinnery-.+"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer"
          description: Read its log with journalctl -u {{ $labels.job }}.

      - alert: SpinneryNoActiveResourceManager
        expr: >
          count by (cluster) (up{job="spinnery-resourcemanager"})
          unless on (cluster) spinnery_resourcemanager_active == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ResourceManager is active
          description: Running containers go on, but nothing new starts. If all stand by, look at ZooKeeper.

      - alert: SpinneryResourceManagerRefusesWork
        expr: spinnery_resourcemanager_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The ResourceManager at {{ $labels.instance }} takes no new work
          description: Its /health says why. Usually its store cannot be written.

      - alert: SpinneryNodesLost
        expr: spinnery_nodes{state="lost"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} nodes have stopped sending heartbeats"
          description: List them with spinnery node -list -states LOST.

      - alert: SpinneryNodeUnhealthy
        expr: spinnery_nodemanager_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node {{ $labels.instance }} is unhealthy, and gets no containers
          description: Its /health says why.

      - alert: SpinneryNodeCutOff
        expr: spinnery_nodemanager_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The node {{ $labels.instance }} cannot reach the ResourceManager
          description: Its log names the address that it tries.

      - alert: SpinneryBadFolders
        expr: spinnery_node_folders{state="bad"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }} directories of {{ $labels.instance }} are full or broken"
          description: The node's health report names them.

      - alert: SpinneryApplicationsCannotBePlaced
        expr: >
          spinnery_queue_waiting_applications{kind="leaf",
          reason=~"no-healthy-node|no-node-with-label|no-node-large-enough"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} applications in {{ $labels.queue }} wait for a node that the cluster lacks"
          description: The reason is {{ $labels.reason }}. Ask spinnery why APPLICATION_ID.

      - alert: SpinneryQueueStalled
        expr: >
          spinnery_queue_applications{kind="leaf", state="pending"} > 0
          and on (cluster, queue) spinnery_queue_waiting_applications > 0
          unless on (cluster, queue) increase(spinnery_queue_containers_granted_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Applications wait to start in {{ $labels.queue }}, which gets no containers
          description: Ask spinnery why APPLICATION_ID.

      - alert: SpinneryApplicationsFailing
        expr: >
          increase(spinnery_queue_applications_ended_total{kind="leaf", state="failed"}[30m]) >= 5
          and ignoring (state)
          increase(spinnery_queue_applications_ended_total{state="failed"}[30m]) > ignoring (state)
          increase(spinnery_queue_applications_ended_total{state="finished"}[30m])
        labels: {severity: warning}
        annotations:
          summary: More applications fail than finish in {{ $labels.queue }}
          description: List them with spinnery application -list -appStates FAILED.

      - alert: SpinnerySchedulerBusy
        expr: rate(spinnery_scheduler_round_seconds_sum[5m]) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The scheduling thread at {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time
          description: Calls will soon queue up. Look for a client that polls long lists, or lengthen the heartbeat interval.

      - alert: SpinneryOutOfDescriptors
        expr: process_open_fds{job=~"spinnery-.+"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is near its limit on open files"
          description: Raise LimitNOFILE in its unit.

      - alert: SpinneryKerberosLoginFailing
        expr: spinnery_kerberos_logins_failing > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} cannot log in, and its ticket will expire"
          description: Its log says why. Look at the KDC and the keytab, with spinnery check --node.

      - alert: SpinneryTokenRenewalFailing
        expr: spinnery_tokens_failing_renewal > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tokens of applications cannot be renewed, and will expire"
          description: Each application's diagnostics say why. Look at the KDC, the NameNode and the KMS.

      - alert: SpinneryTokenFetchFailing
        expr: increase(spinnery_token_fetch_failures_total[30m]) > 0
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gets no fresh HDFS tokens, so long jobs will lose their logs"
          description: Its log says why. The NameNode must allow it as a proxy user.

      - alert: SpinneryLoginsRefused
        expr: rate(spinnery_rpc_refused_connections_total[5m]) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Callers keep failing to authenticate to {{ $labels.instance }}
          description: Its audit log has each address and cause. On a node, run spinnery check --node.
