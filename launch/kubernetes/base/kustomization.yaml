apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
  - disruption-budget.yaml
  - network-policy.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: descant
      app.kubernetes.io/component: server
