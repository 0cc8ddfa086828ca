# promtool test rules alerts.test.yml. Each alert has a series that fires it and one that must not.
rule_files: [alerts.yml]
tests:
  - name: a GPU that stays down, and one that misses a scrape
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_up{instance="a", gpu_index="0"}', values: 1 1 0 0 0}
      - {series: 'gpulogd_gpu_up{instance="a", gpu_index="1"}', values: 1 1 1 0 1}
      - {series: 'gpulogd_gpu_up{instance="a", gpu_index="2"}', values: 1 1 1 1 1}
    alert_rule_test:
      - {alertname: GpuLost, eval_time: 2m, exp_alerts: []}
      - alertname: GpuLost
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on a gives no readings}

  - name: a driver that is gone, and one under which every GPU hangs, page once each
    interval: 1m
    input_series:
      - {series: 'gpulogd_driver_up{instance="a"}', values: 1 0 0 0}
      - {series: 'gpulogd_gpu_up{instance="a", gpu_index="0"}', values: 1 0 0 0}
      - {series: 'gpulogd_driver_up{instance="b"}', values: 1 1 0 1}
      - {series: 'gpulogd_gpu_up{instance="b", gpu_index="0"}', values: 1 0 0 0}
      - {series: 'gpulogd_gpu_up{instance="b", gpu_index="1"}', values: 1 0 0 0}
      - {series: 'gpulogd_driver_up{instance="c"}', values: 1 1 1 1}
    alert_rule_test:
      - {alertname: GpuLost, eval_time: 3m, exp_alerts: []}
      - alertname: GpuDriverDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The NVIDIA driver on a gives no readings}
          - exp_labels: {severity: critical, instance: b}
            exp_annotations: {summary: The NVIDIA driver on b gives no readings}

  - name: a program's own Xid
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_xid_errors_total{instance="a", gpu_index="0"}', values: 0 1}
      - {series: 'gpulogd_gpu_last_xid{instance="a", gpu_index="0"}', values: _ 31}
    alert_rule_test:
      - {alertname: GpuXid, eval_time: 1m, exp_alerts: []}
      - alertname: GpuProgramXid
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, gpu_index: "0"}
            exp_annotations: {summary: "GPU 0 on a reported Xid 31, which is usually a program's own fault"}

  - name: a new uncorrected memory error, and old ones
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_ecc_uncorrected_errors_total{instance="a", gpu_index="0"}', values: 0 0 1}
      - {series: 'gpulogd_gpu_ecc_uncorrected_errors_total{instance="a", gpu_index="1"}', values: 2 2 2}
    alert_rule_test:
      - alertname: GpuUncorrectedEcc
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on a had an uncorrected memory error}

  - name: each health state has one alert
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_recovery_needed{instance="a", gpu_index="0"}', values: 0 1}
      - {series: 'gpulogd_gpu_needs_attention{instance="a", gpu_index="0"}', values: 0 1}
      - {series: 'gpulogd_gpu_memory_degraded{instance="a", gpu_index="1"}', values: 0 1}
      - {series: 'gpulogd_gpu_link_degraded{instance="a", gpu_index="2"}', values: 0 1}
    alert_rule_test:
      - {alertname: GpuRecoveryNeeded, eval_time: 0m, exp_alerts: []}
      - {alertname: GpuMemoryDegraded, eval_time: 0m, exp_alerts: []}
      - {alertname: GpuLinkDegraded, eval_time: 0m, exp_alerts: []}
      - {alertname: GpuNeedsAttention, eval_time: 1m, exp_alerts: []}
      - alertname: GpuRecoveryNeeded
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu_index: "0"}
            exp_annotations: {summary: "GPU 0 on a needs a reset, a reboot or a drain"}
      - alertname: GpuMemoryDegraded
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "1"}
            exp_annotations: {summary: GPU 1 on a has degraded memory}
      - alertname: GpuLinkDegraded
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "2"}
            exp_annotations: {summary: GPU 2 on a has a degraded link}

  - name: a drain that is withdrawn, a lasting IMEX recovery, a reset, and a drain with a failed fabric
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_recovery_needed{instance="a", gpu_index="0"}', values: 0 1 1 0x7}
      - {series: 'gpulogd_gpu_recovery_action{instance="a", gpu_index="0"}', values: 0 3 stale 0x7}
      - {series: 'gpulogd_gpu_recovery_needed{instance="a", gpu_index="1"}', values: 0 1x9}
      - {series: 'gpulogd_gpu_recovery_action{instance="a", gpu_index="1"}', values: 0 5x9}
      - {series: 'gpulogd_gpu_needs_attention{instance="a", gpu_index="1"}', values: 0 1x9}
      - {series: 'gpulogd_gpu_recovery_needed{instance="a", gpu_index="2"}', values: 0 1x9}
      - {series: 'gpulogd_gpu_recovery_action{instance="a", gpu_index="2"}', values: 0 3 1x8}
      - {series: 'gpulogd_gpu_recovery_needed{instance="a", gpu_index="3"}', values: 0 0 1x8}
      - {series: 'gpulogd_gpu_recovery_action{instance="a", gpu_index="3"}', values: 0 0 3x8}
      - {series: 'gpulogd_gpu_fabric_failed{instance="a", gpu_index="3"}', values: 0 0 1x8}
    alert_rule_test:
      - {alertname: GpuRecoveryNeeded, eval_time: 1m, exp_alerts: []}
      - {alertname: GpuRecoveryPending, eval_time: 2m, exp_alerts: []}
      - {alertname: GpuNeedsAttention, eval_time: 2m, exp_alerts: []}
      - alertname: GpuRecoveryNeeded
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, gpu_index: "2"}
            exp_annotations: {summary: "GPU 2 on a needs a reset, a reboot or a drain"}
          - exp_labels: {severity: critical, instance: a, gpu_index: "3"}
            exp_annotations: {summary: "GPU 3 on a needs a reset, a reboot or a drain"}
      - alertname: GpuRecoveryPending
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "1"}
            exp_annotations:
              summary: GPU 1 on a waits for a drain of peer traffic or a recovery of the IMEX domain

  - name: a new Xid, an old one, and one that the first scrape already shows
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_xid_errors_total{instance="a", gpu_index="0"}', values: 0x19 1x20}
      - {series: 'gpulogd_gpu_last_xid{instance="a", gpu_index="0"}', values: _x20 79x20}
      - {series: 'gpulogd_gpu_xid_errors_total{instance="a", gpu_index="1"}', values: 3x40}
      - {series: 'gpulogd_gpu_last_xid{instance="a", gpu_index="1"}', values: 13x40}
      - {series: 'gpulogd_gpu_xid_errors_total{instance="b", gpu_index="0"}', values: _x20 1x20}
      - {series: 'gpulogd_gpu_last_xid{instance="b", gpu_index="0"}', values: _x20 48x20}
    alert_rule_test:
      - {alertname: GpuXid, eval_time: 19m, exp_alerts: []}
      - alertname: GpuXid
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on a reported Xid 79}
          - exp_labels: {severity: warning, instance: b, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on b reported Xid 48}
      - {alertname: GpuProgramXid, eval_time: 21m, exp_alerts: []}
      - {alertname: GpuXid, eval_time: 35m, exp_alerts: []}

  - name: a GPU that needs attention, and a sound one
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_needs_attention{instance="a", gpu_index="0"}', values: 0 1}
      - {series: 'gpulogd_gpu_needs_attention{instance="a", gpu_index="1"}', values: 0 0}
    alert_rule_test:
      - {alertname: GpuNeedsAttention, eval_time: 0m, exp_alerts: []}
      - alertname: GpuNeedsAttention
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on a needs attention; gpulogd status says why}

  - name: heat, a little heat, and a power cap
    interval: 1m
    input_series:
      - series: gpulogd_gpu_throttle_reason_seconds_total{instance="a", gpu_index="0", reason="sw_thermal"}
        values: 0+30x20
      - series: gpulogd_gpu_throttle_reason_seconds_total{instance="a", gpu_index="0", reason="hw_thermal"}
        values: 0+12x20
      - series: gpulogd_gpu_throttle_reason_seconds_total{instance="a", gpu_index="1", reason="sw_thermal"}
        values: 0+3x20
      - series: gpulogd_gpu_throttle_reason_seconds_total{instance="a", gpu_index="2", reason="sw_power_cap"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: GpuThermalThrottling, eval_time: 9m, exp_alerts: []}
      - alertname: GpuThermalThrottling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "0"}
            exp_annotations: {summary: GPU 0 on a is slowed by heat 50% of the time}

  - name: a hang, and a checkpoint that ends in time
    interval: 1m
    input_series:
      - {series: 'gpulogd_gpu_spinning_seconds{instance="a", gpu_index="0"}', values: 0+60x30}
      - {series: 'gpulogd_gpu_spinning_seconds{instance="a", gpu_index="1"}', values: 0+60x14 0x15}
    alert_rule_test:
      - {alertname: GpuHangSuspected, eval_time: 14m, exp_alerts: []}
      - alertname: GpuHangSuspected
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, gpu_index: "0"}
            exp_annotations:
              summary: GPU 0 on a has looked busy and done no work for 16m 0s; its run may have hung

  - name: held idle, and idle half the time
    interval: 1m
    input_series:
      - {series: 'gpulogd_user_idle_gpu_seconds_total{instance="a", user="u1"}', values: 0+60x90}
      - {series: 'gpulogd_user_idle_gpu_seconds_total{instance="a", user="u2"}', values: 0+30x90}
    alert_rule_test:
      - {alertname: GpuHeldIdle, eval_time: 55m, exp_alerts: []}
      - alertname: GpuHeldIdle
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: info, instance: a, user: u1}
            exp_annotations:
              summary: Processes of u1 on a have held the equivalent of 1.0 GPUs for an hour without working

  - name: a kill for memory, and a host whose last one was long ago
    interval: 1m
    input_series:
      - {series: 'gpulogd_run_oom_kills_total{instance="a"}', values: 0x5 1x30}
      - {series: 'gpulogd_run_oom_kills_total{instance="b"}', values: 3x36}
    alert_rule_test:
      - {alertname: RunKilledForMemory, eval_time: 4m, exp_alerts: []}
      - alertname: RunKilledForMemory
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The kernel on a killed a process of a run for memory; gpulogd events says whose
      - {alertname: RunKilledForMemory, eval_time: 30m, exp_alerts: []}

  - name: a recorder that stops writing, and one that catches up
    interval: 1m
    input_series:
      - {series: 'gpulogd_writing{instance="a"}', values: 1 0x10}
      - {series: 'gpulogd_writing{instance="b"}', values: 1 0 0 0 1x7}
    alert_rule_test:
      - {alertname: GpulogdNotWriting, eval_time: 3m, exp_alerts: []}
      - alertname: GpulogdNotWriting
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: gpulogd on a is not writing rows; gpulogd status says why}

  - name: a recorder that is down, and another job that is
    interval: 1m
    input_series:
      - {series: 'up{job="gpulogd", instance="a"}', values: 1 0x10}
      - {series: 'up{job="node", instance="a"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: GpulogdDown, eval_time: 3m, exp_alerts: []}
      - alertname: GpulogdDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: gpulogd, instance: a}
            exp_annotations: {summary: gpulogd on a does not answer}
