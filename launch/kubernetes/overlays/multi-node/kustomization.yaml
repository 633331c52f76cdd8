# gpt-oss-120b, tensor-parallel over two nodes of four GPUs. It needs the LeaderWorkerSet controller.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../gpt-oss-120b
patches:
  - target: { kind: StatefulSet }
    path: leader-worker-set.yaml
  - target: { kind: Service } # Every rank answers probes, but only rank 0 serves the API.
    patch: |-
      - { op: add, path: /spec/selector/leaderworkerset.sigs.k8s.io~1worker-index, value: "0" }
  - target: { kind: NetworkPolicy } # The ranks reach each other on ports that NCCL and SGLang choose.
    patch: |-
      - op: add
        path: /spec/ingress/-
        value:
          from:
            - podSelector:
                matchLabels: { leaderworkerset.sigs.k8s.io/name: descant-group }
