apiVersion: apps/v1
kind: Deployment
metadata:
  name: descant-sandbox
spec:
  replicas: 1 # A container's variables live in one pod.
  strategy: { type: Recreate }
  selector:
    matchLabels: { app.kubernetes.io/name: descant-sandbox }
  template:
    metadata:
      labels: { app.kubernetes.io/name: descant-sandbox }
      annotations:
        container.apparmor.security.beta.kubernetes.io/sandbox: unconfined # The default profile forbids mounts.
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        # The default profile forbids user namespaces. The model's code runs under the sandbox's own filter.
        seccompProfile: { type: Unconfined }
      containers:
        - name: sandbox
          image: descant
          command: [tini, --, python, -m, runtime.sandbox_server]
          args: [--host=0.0.0.0, --port=8000, --sandbox-containers=8]
          env:
            - { name: NVIDIA_VISIBLE_DEVICES, value: void } # The base image asks for all of the node's GPUs.
            - name: DESCANT_SANDBOX_KEY
              valueFrom:
                secretKeyRef: { name: descant, key: sandbox-key }
          ports:
            - { name: http, containerPort: 8000 }
          resources: # Each container has 1 GiB of memory and three disks of 128 MiB in memory.
            requests: { cpu: "2", memory: 12Gi }
            limits: { cpu: "4", memory: 12Gi }
          readinessProbe: # The port opens only once a sandbox has started on trial.
            tcpSocket: { port: http }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: descant-sandbox
spec:
  selector: { app.kubernetes.io/name: descant-sandbox }
  ports:
    - { name: http, port: 8000, targetPort: http }
---
# Only Descant may reach the sandbox, which may reach nothing.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: descant-sandbox
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: descant-sandbox }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: descant, app.kubernetes.io/component: server }
      ports:
        - port: http
