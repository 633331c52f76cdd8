apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: descant
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: descant }
  minReplicaCount: 1
  maxReplicaCount: 4
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: # A pod takes minutes to come back, and its sessions are prefilled anew elsewhere.
          stabilizationWindowSeconds: 1800
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # How many pods' caches the sessions would fill: those at work, and those that wait.
        query: sum(avg_over_time(descant_session_tokens[5m])) / avg(descant_cache_capacity_tokens > 0)
        threshold: "0.7"
