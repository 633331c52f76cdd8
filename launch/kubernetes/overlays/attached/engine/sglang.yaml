apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: descant
spec:
  template:
    spec:
      containers:
        - name: descant
          command: [tini, --, python, -m, sglang.launch_server]
          args:
            - --model-path=openai/gpt-oss-20b
            - --host=0.0.0.0
            - --port=30000
            - --api-key=$(ENGINE_API_KEY)
            - --incremental-streaming-output
            - --grammar-backend=llguidance
            - --enable-metrics
            - --log-level=warning # At info, SGLang prints its arguments, the key among them.
          env:
            - name: ENGINE_API_KEY
              valueFrom:
                secretKeyRef: { name: descant, key: engine-api-key }
            - { name: DESCANT_API_KEYS, $patch: delete }
            - { name: DESCANT_ENCRYPTION_KEYS, $patch: delete }
            - { name: DESCANT_STORE, $patch: delete }
          livenessProbe: # SGLang's /health generates a token, and waits up to 20 s for it.
            periodSeconds: 30
            timeoutSeconds: 25
