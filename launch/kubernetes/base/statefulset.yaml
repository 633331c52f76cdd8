# A StatefulSet gives each replica its own cache volume, and needs no spare GPU for a rollout.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: descant
spec:
  replicas: 1
  serviceName: descant
  podManagementPolicy: Parallel
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "30000"
        prometheus.io/path: /metrics
    spec:
      terminationGracePeriodSeconds: 160 # preStop, then --drain-seconds, then 30 s to stop the schedulers.
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service named sglang would set SGLANG_PORT, which SGLang reads.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: descant
          image: descant
          args:
            - --drain-seconds=120
          env:
            - name: DESCANT_API_KEYS
              valueFrom:
                secretKeyRef: { name: descant, key: api-keys }
            - name: DESCANT_ENCRYPTION_KEYS
              valueFrom:
                secretKeyRef: { name: descant, key: encryption-keys }
            - name: DESCANT_STORE
              valueFrom:
                secretKeyRef: { name: descant, key: store, optional: true }
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: { name: descant, key: hf-token, optional: true }
          ports:
            - { name: http, containerPort: 30000 }
          resources:
            requests: { cpu: "4", memory: 32Gi }
            limits: { nvidia.com/gpu: 1 }
          startupProbe: # An hour, for a first start that downloads the weights and compiles kernels.
            httpGet: { path: /ready, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 360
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
            - { name: shm, mountPath: /dev/shm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: shm # NCCL and SGLang's ranks need more than a container's default 64 MiB.
          emptyDir: { medium: Memory, sizeLimit: 16Gi }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 60Gi }
