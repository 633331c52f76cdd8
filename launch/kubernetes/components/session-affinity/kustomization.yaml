# nginx in front of the replicas, which keeps each agent's session on one of them.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - proxy.yaml
configMapGenerator:
  - name: descant-sessions
    files: [default.conf.template]
