# Turns the StatefulSet into a LeaderWorkerSet of the same pods. The controller sets the LWS_ variables.
- op: replace
  path: /spec/template/spec/containers/0/args
  value:
    - --drain-seconds=120
    - --model-path=openai/gpt-oss-120b
    - --tp-size=8
    - --nnodes=$(LWS_GROUP_SIZE)
    - --node-rank=$(LWS_WORKER_INDEX)
    - --dist-init-addr=$(LWS_LEADER_ADDRESS):20000
- { op: replace, path: /apiVersion, value: leaderworkerset.x-k8s.io/v1 }
- { op: replace, path: /kind, value: LeaderWorkerSet }
# The controller makes a headless Service of this name, so it can't be the API's.
- { op: replace, path: /metadata/name, value: descant-group }
- { op: add, path: /spec/leaderWorkerTemplate, value: { size: 2, restartPolicy: RecreateGroupOnPodRestart } }
- { op: move, from: /spec/template, path: /spec/leaderWorkerTemplate/workerTemplate }
- { op: move, from: /spec/volumeClaimTemplates, path: /spec/leaderWorkerTemplate/volumeClaimTemplates }
- { op: remove, path: /spec/podManagementPolicy }
- { op: remove, path: /spec/selector }
- { op: remove, path: /spec/serviceName }
