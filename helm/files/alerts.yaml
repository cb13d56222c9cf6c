# Prometheus takes this file as it is, for jobs with "tailwater" in their name. The chart narrows it to its release.
groups:
  - name: tailwater
    rules:
      - alert: TailwaterNodeDown
        expr: up{job=~".*tailwater.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Node {{ $labels.instance }} does not answer"
          description: Start it again, or forget it with `tailwater cluster remove`.
      - alert: TailwaterNoLeader
        expr: max by (namespace, job, group) (tailwater_raft_has_leader{job=~".*tailwater.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has no leader"
          description: A majority of its replicas must be up and in touch. See `tailwater cluster status`.
      - alert: TailwaterFrequentElections
        expr: max by (namespace, job, group) (changes(tailwater_raft_term{job=~".*tailwater.*"}[15m])) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.group }} keeps changing its leader"
          description: Look for a node that is short of CPU, a slow disk, or a network that drops packets.
      - alert: TailwaterTableFailed
        expr: sum by (namespace, job, schema) (tailwater_tables{job=~".*tailwater.*",state="error"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} tables in {{ $labels.schema }} have stopped"
          description: The console and last_error in information_schema.cdc_ingests give the cause and the fix.
      - alert: TailwaterTableRetrying
        expr: sum by (namespace, job, schema) (tailwater_tables{job=~".*tailwater.*",state="retrying"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tables in {{ $labels.schema }} keep retrying"
          description: Usually the source is out of reach. The console gives the cause.
      - alert: TailwaterLagHigh
        expr: max by (namespace, job, schema) (tailwater_lag_seconds{job=~".*tailwater.*"}) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A table in {{ $labels.schema }} is {{ $value | humanizeDuration }} behind"
          description: If the commit latency is high, look at the workers, and otherwise at the source.
      - alert: TailwaterOplogRunningOut
        expr: tailwater_oplog_left_seconds{job=~".*tailwater.*"} / tailwater_oplog_window_seconds < 0.25
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A table of {{ $labels.location }} is about to fall out of the oplog"
          description: Resume it if it is paused, or enlarge the oplog with replSetResizeOplog. Once it has, it must be loaded again.
      - alert: TailwaterApplicationFailed
        expr: max by (namespace, job, application) (tailwater_application_state{job=~".*tailwater.*",state="error"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Application {{ $labels.application }} has stopped"
          description: The console and last_error in information_schema.applications give the cause.
      - alert: TailwaterCommitsSlow
        expr: histogram_quantile(0.99, rate(tailwater_commit_duration_seconds_bucket{job=~".*tailwater.*"}[5m])) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} take {{ $value | humanizeDuration }}"
          description: Look at the disks and the network of this node and of its followers.
      - alert: TailwaterWritesStalled
        expr: tailwater_rocksdb_writes_stopped{job=~".*tailwater.*"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "RocksDB on {{ $labels.instance }} has stopped writes"
          description: Its disk does not keep up with flushes and compactions.
      - alert: TailwaterMemoryHigh
        expr: process_resident_memory_bytes{job=~".*tailwater.*"} / tailwater_memory_budget_bytes > 1.3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses more memory than its budget"
          description: Keep the limit of its container well above --memory, or lower --memory.
