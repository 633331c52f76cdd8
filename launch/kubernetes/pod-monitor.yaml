# For the Prometheus Operator, which ignores the pods' prometheus.io annotations.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: descant
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: descant
  podMetricsEndpoints:
    - port: http
      path: /metrics
