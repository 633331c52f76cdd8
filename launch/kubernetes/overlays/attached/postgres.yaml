# One instance, with no failover and no backups. To use a managed database, drop this and change DESCANT_STORE.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: descant-postgres
spec:
  serviceName: descant-postgres
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: descant-postgres
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: postgres
          image: postgres:17
          env:
            - { name: POSTGRES_USER, value: descant }
            - { name: POSTGRES_DB, value: descant }
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: { name: descant, key: postgres-password }
            # initdb has to own the folder, which it does not at a volume's root.
            - { name: PGDATA, value: /var/lib/postgresql/data/pgdata }
          ports:
            - { name: postgres, containerPort: 5432 }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=descant] }
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/postgresql/data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 50Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: descant-postgres
spec:
  selector:
    app.kubernetes.io/name: descant-postgres
  ports:
    - { name: postgres, port: 5432, targetPort: postgres }
---
# Only the front ends reach the database.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: descant-postgres
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: descant-postgres
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: descant
              app.kubernetes.io/component: server
