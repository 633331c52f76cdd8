# Keeps evicted sessions in the host's memory. SGLang takes twice its GPUs' cache, or what the memory limit leaves.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: StatefulSet, name: descant }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-hierarchical-cache }
      # For one GPU of 80 GB. Pinned memory can't be given back, so the pod requests all that it may use.
      - { op: add, path: /spec/template/spec/containers/0/resources/requests/memory, value: 192Gi }
      - { op: add, path: /spec/template/spec/containers/0/resources/limits/memory, value: 192Gi }
