# One recorder on each GPU node. docs/kubernetes.md says what to adjust.
apiVersion: v1
kind: Namespace
metadata:
  name: gpulogd
  labels:
    # The lower levels forbid hostPID and hostPath.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gpulogd
  namespace: gpulogd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gpulogd
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpulogd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9835"
        # How the GPU Operator's NRI plugin is asked for every GPU. Nothing else reads it.
        nvidia.cdi.k8s.io/container.gpulogd: management.nvidia.com/gpu=all
    spec:
      # The driver lists only the processes of the caller's PID namespace.
      hostPID: true
      # Delete this line if the NRI plugin is on, since the class then does not exist.
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      nodeSelector:
        # The GPU Operator turns this label off during a driver upgrade or a MIG change, which a
        # running recorder would block.
        nvidia.com/gpu.deploy.dcgm-exporter: "true"
      tolerations:
        # A node that is tainted for a failing GPU is the one most worth recording.
        - operator: Exists
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        # The kubelet makes the directory for root, and fsGroup does not apply to a hostPath.
        - name: own-logs
          image: gpulogd:0.3.0
          command: [sh, -c, "chown 0 /var/log/gpulogd && chmod 750 /var/log/gpulogd && chown 9835:9835 /var/log/gpulogd"]
          env:
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: logs
              mountPath: /var/log/gpulogd
      containers:
        - name: gpulogd
          image: gpulogd:0.3.0
          args: ["--host=$(NODE_NAME)", --wait-for-driver]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: GPULOGD_LISTEN
              value: 0.0.0.0:9835
            # The runtime hands over every GPU for this. Asking for nvidia.com/gpu would take one
            # away from the jobs.
            - name: NVIDIA_VISIBLE_DEVICES
              value: all
          ports:
            - name: metrics
              containerPort: 9835
          # Not liveness: a restart cures neither a missing driver nor a full disk.
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
            periodSeconds: 30
          # No memory limit, since what NVIDIA's library takes varies with the driver.
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 9835
            runAsGroup: 9835
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: logs
              mountPath: /var/log/gpulogd
            - name: users
              mountPath: /etc/passwd
              readOnly: true
            # Its directories' names give each pod's namespace and name.
            - name: pod-logs
              mountPath: /var/log/pods
              readOnly: true
            # Each pod's CPU and RAM, and whether it still runs. gpulogd finds it wherever it is mounted.
            - name: cgroups
              mountPath: /mnt
              readOnly: true
      volumes:
        - name: logs
          hostPath:
            path: /var/log/gpulogd
            type: DirectoryOrCreate
        - name: users
          hostPath:
            path: /etc/passwd
            type: File
        - name: pod-logs
          hostPath:
            path: /var/log/pods
            type: Directory
        - name: cgroups
          hostPath:
            path: /sys/fs/cgroup
            type: Directory
