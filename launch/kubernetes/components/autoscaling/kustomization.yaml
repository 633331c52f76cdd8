# Scales the replicas by the room that the sessions need. It needs KEDA, and a Prometheus that scrapes the pods.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scaled-object.yaml
patches:
  - target: { kind: StatefulSet, name: descant } # Or each `kubectl apply` would scale it back to one.
    patch: |-
      - { op: remove, path: /spec/replicas }
