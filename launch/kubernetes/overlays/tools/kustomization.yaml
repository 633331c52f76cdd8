# gpt-oss-20b, with code_interpreter running in a pod of its own that has no GPU, no network and only its own key.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../gpt-oss-20b
  - sandbox.yaml
patches:
  - target: { kind: StatefulSet }
    patch: |-
      - { op: add, path: /spec/template/spec/containers/0/args/-, value: "--tool-server=http://descant-sandbox:8000/mcp" }
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: { name: DESCANT_SANDBOX_KEY, valueFrom: { secretKeyRef: { name: descant, key: sandbox-key } } }
