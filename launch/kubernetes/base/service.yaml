apiVersion: v1
kind: Service
metadata:
  name: descant
spec:
  ports:
    - name: http
      port: 30000
      targetPort: http
