# An invented cluster, with only what tailfit reads. Never apply it.
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop}
spec:
  replicas: 6
  template:
    spec:
      containers:
        - name: api
          resources: {requests: {cpu: "1", memory: 2Gi}, limits: {memory: 4Gi}}
        - name: log-agent
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: api, namespace: shop}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  minReplicas: 6
  maxReplicas: 12
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: billing, namespace: shop}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: billing
          command: [java, -XX:MaxRAMPercentage=60, -jar, billing.jar]
          resources: {requests: {cpu: "1", memory: 3Gi}, limits: {memory: 3Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: thumbnails, namespace: shop}
spec:
  replicas: 2
  template:
    spec:
      containers:
        - name: thumbnails
          resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mailer, namespace: shop}
spec:
  replicas: 1
  template:
    spec:
      containers:
        - name: mailer
          resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {memory: 1Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis, namespace: shop}
spec:
  replicas: 3
  template:
    spec:
      containers:
        - name: redis
          resources: {requests: {cpu: 500m, memory: 4Gi}, limits: {memory: 6Gi}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: node-agent, namespace: monitoring}
spec:
  template:
    spec:
      containers:
        - name: node-agent
          resources: {requests: {cpu: 200m, memory: 300Mi}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-1}, status: {allocatable: {cpu: 3900m, memory: 14Gi}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-2}, status: {allocatable: {cpu: 3900m, memory: 14Gi}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-3}, status: {allocatable: {cpu: 3900m, memory: 14Gi}}}
---
{apiVersion: v1, kind: Node, metadata: {name: node-4}, status: {allocatable: {cpu: 3900m, memory: 14Gi}}}
