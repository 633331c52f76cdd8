# gpt-oss-120b, tensor-parallel over four GPUs of one node.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --model-path=openai/gpt-oss-120b }
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: --tp-size=4 }
      - op: replace
        path: /spec/template/spec/containers/0/resources
        value:
          requests: { cpu: "16", memory: 128Gi }
          limits: { nvidia.com/gpu: 4 }
      - { op: replace, path: /spec/volumeClaimTemplates/0/spec/resources/requests/storage, value: 200Gi }
