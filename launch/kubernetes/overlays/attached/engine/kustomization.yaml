# The base's GPU pod, running SGLang's own server from the full image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../../base
nameSuffix: -engine
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/component: engine
patches:
  - path: sglang.yaml
