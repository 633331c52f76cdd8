apiVersion: apps/v1
kind: Deployment
metadata:
  name: descant
spec:
  replicas: 3
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: descant
      app.kubernetes.io/component: server
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "30000"
        prometheus.io/path: /metrics
    spec:
      terminationGracePeriodSeconds: 160 # preStop, then --drain-seconds, then 30 s to close.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: *labels }
      containers:
        - name: descant
          image: descant-slim
          args:
            - --drain-seconds=120
            - --model-path=openai/gpt-oss-20b
            - --engine-url=http://descant-engine:30000
          env:
            - name: DESCANT_API_KEYS
              valueFrom:
                secretKeyRef: { name: descant, key: api-keys }
            - name: DESCANT_ENCRYPTION_KEYS
              valueFrom:
                secretKeyRef: { name: descant, key: encryption-keys }
            - name: DESCANT_ENGINE_API_KEY
              valueFrom:
                secretKeyRef: { name: descant, key: engine-api-key }
            - name: DESCANT_STORE
              value: postgresql://descant@descant-postgres:5432/descant
            - name: PGPASSWORD # Apart from the URL, where it would need escaping.
              valueFrom:
                secretKeyRef: { name: descant, key: postgres-password }
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: { name: descant, key: hf-token, optional: true }
          ports:
            - { name: http, containerPort: 30000 }
          resources:
            requests: { cpu: "1", memory: 2Gi }
          startupProbe: # Not /ready: a restart would not bring a late engine up.
            httpGet: { path: /health, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: { path: /ready, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /health, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            preStop: # A draining server refuses new requests, so the Service has to drop it first.
              exec: { command: [sleep, "10"] }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/descant }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
---
apiVersion: v1
kind: Service
metadata:
  name: descant
spec:
  selector:
    app.kubernetes.io/name: descant
    app.kubernetes.io/component: server
  ports:
    - { name: http, port: 30000, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: descant
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: descant
      app.kubernetes.io/component: server
