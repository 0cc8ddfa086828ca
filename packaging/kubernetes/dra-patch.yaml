# Makes the recorders of daemonset.yaml run where the GPU Operator uses Dynamic Resource Allocation:
#   kubectl apply -f dra-claim.yaml
#   kubectl -n gpulogd patch daemonset gpulogd --patch-file dra-patch.yaml
spec:
  template:
    metadata:
      annotations:
        nvidia.cdi.k8s.io/container.gpulogd: null
    spec:
      # The Operator installs no container toolkit in this mode, and so no runtime class.
      runtimeClassName: null
      nodeSelector:
        nvidia.com/gpu.deploy.dcgm-exporter: null
        nvidia.com/gpu.deploy.dcgm-exporter-dra: "true"
      resourceClaims:
        - name: gpus
          resourceClaimTemplateName: gpulogd-all-gpus
      containers:
        - name: gpulogd
          resources:
            claims:
              - name: gpus
