# What dra-patch.yaml needs, where Dynamic Resource Allocation hands out the GPUs. Apply it after
# daemonset.yaml. It takes Kubernetes 1.34 or later.
apiVersion: v1
kind: Namespace
metadata:
  name: gpulogd
  labels:
    pod-security.kubernetes.io/enforce: privileged
    # Only such a namespace may have a claim with administrative access.
    resource.kubernetes.io/admin-access: "true"
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: gpulogd-all-gpus
  namespace: gpulogd
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.nvidia.com
            allocationMode: All
            # Gives access to every GPU, and takes none away from the jobs.
            adminAccess: true
