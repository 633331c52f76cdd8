apiVersion: v1
kind: Service
metadata:
  name: descant-pods
spec:
  clusterIP: None # Its name then resolves to every ready pod.
  # With the `multi-node` overlay, patch in `leaderworkerset.sigs.k8s.io/worker-index: "0"`.
  selector: { app.kubernetes.io/name: descant, app.kubernetes.io/component: server }
  ports:
    - { name: http, port: 30000, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: descant-sessions
spec:
  selector: { app.kubernetes.io/name: descant, app.kubernetes.io/component: sessions }
  ports:
    - { name: http, port: 30000, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: descant-sessions
spec:
  replicas: 2 # They share no state, and all choose the same pod.
  selector:
    matchLabels: { app.kubernetes.io/name: descant, app.kubernetes.io/component: sessions }
  template:
    metadata:
      labels: { app.kubernetes.io/name: descant, app.kubernetes.io/component: sessions }
    spec:
      terminationGracePeriodSeconds: 160 # As long as Descant's own drain.
      containers:
        - name: nginx
          image: nginxinc/nginx-unprivileged:1.29-alpine # It fills in the template from the variables below.
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - { name: DESCANT_PODS, value: "descant-pods.$(NAMESPACE).svc.cluster.local" }
            - { name: LISTEN_ON, value: "8080" }
            - { name: NGINX_ENTRYPOINT_LOCAL_RESOLVERS, value: "1" }
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            tcpSocket: { port: http }
          resources:
            requests: { cpu: 500m, memory: 128Mi }
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: templates, mountPath: /etc/nginx/templates }
      volumes:
        - name: templates
          configMap: { name: descant-sessions }
