apiVersion: tailfit.dev/v1alpha1
kind: LatencyObjective
metadata: {name: shop, namespace: shop}
spec:
  entry: web
  objectives: [p95=300ms, "/checkout:p99=1s"]
  sources:
    prometheus: http://prometheus.monitoring:9090
    traces: http://jaeger.monitoring:16686
    metrics: istio
    queries: "version: 1\n"
    history: 2h
  mode: Floor
  maxCpu: 20
  keepPodSize: false
  sparePod: true
  services:
    api:
      mode: ReplicasAndSize
      takeOver: true
      minReplicas: 2
      maxReplicas: 9
      minCpu: 100m
      maxCpu: 1.5
      workload: {apiVersion: apps/v1, kind: StatefulSet, name: api-v2}
