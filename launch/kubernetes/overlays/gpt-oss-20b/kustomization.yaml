# gpt-oss-20b on one GPU.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --model-path=openai/gpt-oss-20b }
