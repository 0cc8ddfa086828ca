# Makes the recorders of daemonset.yaml log which pod has reserved each GPU:
#   kubectl -n gpulogd patch daemonset gpulogd --patch-file reservations-patch.yaml
spec:
  template:
    spec:
      containers:
        - name: gpulogd
          env:
            - name: GPULOGD_KUBELET_DIR
              value: /var/lib/kubelet
          securityContext:
            # Only root may read the kubelet's checkpoint.
            runAsNonRoot: false
            runAsUser: 0
            capabilities:
              # The log directory stays its usual owner's.
              add: [DAC_OVERRIDE]
          volumeMounts:
            # The directory, since the kubelet replaces the file.
            - name: device-plugins
              mountPath: /var/lib/kubelet/device-plugins
              readOnly: true
      volumes:
        - name: device-plugins
          hostPath:
            path: /var/lib/kubelet/device-plugins
            type: Directory
