# Alerts on gpulogd's /metrics. GpulogdDown expects the scrape job to be named gpulogd.
groups:
  - name: gpulogd
    rules:
      # The driver is gone, or every one of several GPUs has stopped answering.
      - record: gpulogd:driver_down
        expr: >
          max by (job, instance) (gpulogd_driver_up) == 0
          or max by (job, instance) (gpulogd_gpu_up) == 0 and count by (job, instance) (gpulogd_gpu_up) > 1

      # The latest Xid, for 10 minutes. The last line catches one that came before the first scrape,
      # when no increase can be seen.
      - record: gpulogd:new_xid
        expr: >
          gpulogd_gpu_last_xid and increase(gpulogd_gpu_xid_errors_total[10m]) > 0
          or gpulogd_gpu_last_xid unless last_over_time(gpulogd_gpu_last_xid[1d] offset 10m)

      # Without those that a program usually causes.
      - record: gpulogd:new_hardware_xid
        expr: gpulogd:new_xid != 11 != 13 != 25 != 31 != 43 != 45 != 69 != 108 != 137

      # Recovery actions 3 (drain peer traffic) and 5 (recover the IMEX domain) find no fault with the
      # GPU and end without a reset. The look back covers a scrape that has no fresh reading.
      - record: gpulogd:recovery_without_reset
        expr: >
          gpulogd_gpu_recovery_needed == 1
          and (last_over_time(gpulogd_gpu_recovery_action[5m]) == 3 or last_over_time(gpulogd_gpu_recovery_action[5m]) == 5)
          unless gpulogd_gpu_fabric_failed == 1

      - alert: GpuDriverDown
        expr: gpulogd:driver_down
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The NVIDIA driver on {{ $labels.instance }} gives no readings

      - alert: GpuLost
        expr: gpulogd_gpu_up == 0 unless on (job, instance) gpulogd:driver_down
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }}
            gives no readings

      - alert: GpuXid
        expr: gpulogd:new_hardware_xid
        labels: {severity: warning}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} reported Xid {{ $value }}

      - alert: GpuProgramXid
        expr: gpulogd:new_xid unless gpulogd:new_hardware_xid
        labels: {severity: info}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} reported Xid {{ $value }},
            which is usually a program's own fault

      - alert: GpuUncorrectedEcc
        expr: increase(gpulogd_gpu_ecc_uncorrected_errors_total[10m]) > 0
        labels: {severity: critical}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} had an uncorrected memory error

      - alert: GpuRecoveryNeeded
        expr: gpulogd_gpu_recovery_needed == 1 unless gpulogd:recovery_without_reset
        labels: {severity: critical}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} needs a reset, a reboot or a drain

      # The driver often withdraws these by itself.
      - alert: GpuRecoveryPending
        expr: gpulogd:recovery_without_reset
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} waits for a drain of peer traffic
            or a recovery of the IMEX domain

      - alert: GpuMemoryDegraded
        expr: gpulogd_gpu_memory_degraded == 1
        labels: {severity: warning}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} has degraded memory

      - alert: GpuLinkDegraded
        expr: gpulogd_gpu_link_degraded == 1
        labels: {severity: warning}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} has a degraded link

      # A hardware Xid stays listed until the GPU is reset, even if a program's Xid has followed it.
      - alert: GpuNeedsAttention
        expr: >
          gpulogd_gpu_needs_attention == 1 unless gpulogd:new_hardware_xid
          unless gpulogd_gpu_recovery_needed == 1
          unless gpulogd_gpu_memory_degraded == 1
          unless gpulogd_gpu_link_degraded == 1
        labels: {severity: warning}
        annotations:
          summary: GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} needs attention; gpulogd status says why

      - alert: GpuThermalThrottling
        expr: >
          max without (reason)
          (rate(gpulogd_gpu_throttle_reason_seconds_total{reason=~"sw_thermal|hw_thermal"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} is slowed by heat
            {{ $value | humanizePercentage }} of the time

      - alert: GpuHangSuspected
        expr: gpulogd_gpu_spinning_seconds >= 900
        labels: {severity: warning}
        annotations:
          summary: >-
            GPU {{ or $labels.gpu_index $labels.gpu_uuid }} on {{ $labels.instance }} has looked busy and done no
            work for {{ $value | humanizeDuration }}; its run may have hung

      # Others may be working on the same GPU, so it speaks of the user's processes and not of the GPU.
      - alert: GpuHeldIdle
        expr: rate(gpulogd_user_idle_gpu_seconds_total[10m]) > 0.95
        for: 1h
        labels: {severity: info}
        annotations:
          summary: >-
            Processes of {{ $labels.user }} on {{ $labels.instance }} have held the equivalent of
            {{ $value | printf "%.1f" }} GPUs for an hour without working

      - alert: RunKilledForMemory
        expr: increase(gpulogd_run_oom_kills_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The kernel on {{ $labels.instance }} killed a process of a run for memory; gpulogd events says whose

      - alert: GpulogdNotWriting
        expr: gpulogd_writing == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: gpulogd on {{ $labels.instance }} is not writing rows; gpulogd status says why

      - alert: GpulogdDown
        expr: up{job="gpulogd"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: gpulogd on {{ $labels.instance }} does not answer
