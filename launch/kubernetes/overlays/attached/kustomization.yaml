# Three front ends without GPUs, attached to one SGLang server and sharing one PostgreSQL.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - front-end.yaml
  - engine
  - postgres.yaml
