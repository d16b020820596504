apiVersion: tailfit.dev/v1alpha1
kind: FunctionPool
metadata: {name: pool, namespace: shop}
spec:
  cpu: 4
  mode: ReplicasAndSize
  controller: ma-ppo
  thrift: 0.02
  sources: {prometheus: "http://prometheus:9090", metrics: span-metrics}
  functions:
    - name: api
      deployment: api
      durationMs: {p50: 5.0, p99: 20.0}
      objectiveMs: 50.0
      cpuFraction: 1.0
      coldStartMs: 4000.0
      minReplicas: 2
      maxReplicas: 9
      minCpu: 100m
      maxCpu: 900m
