# SGLang's ranks open ports of their own, which have no authentication. Only the API's is open to the cluster.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: descant
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: descant
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: http
