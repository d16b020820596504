# Prometheus, Jaeger and a stand-in for kube-state-metrics, for the shop alone.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: monitoring, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: tailfit-testbed}
rules:
  - {apiGroups: [""], resources: [pods, nodes, nodes/metrics], verbs: [get, list]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: tailfit-testbed}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tailfit-testbed}
subjects: [{kind: ServiceAccount, name: monitoring, namespace: shop}]
---
apiVersion: v1
kind: Service
metadata: {name: prometheus, namespace: shop}
spec: {selector: {app: prometheus}, ports: [{port: 9090}]}
---
apiVersion: v1
kind: Service
metadata: {name: jaeger, namespace: shop}
spec: {selector: {app: jaeger}, ports: [{name: query, port: 16686}, {name: zipkin, port: 9411}, {name: thrift, port: 14268}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prometheus, namespace: shop}
data:
  prometheus.yml: |
    global: {scrape_interval: 5s}
    scrape_configs:
      - job_name: kube-state
        honor_labels: true
        static_configs: [{targets: ["localhost:8080"]}]
      # Debian's Prometheus cannot discover pods itself, so the container beside it lists them.
      - job_name: pods
        http_sd_configs: [{url: "http://localhost:8080/pods", refresh_interval: 5s}]
      - job_name: cadvisor
        scheme: https
        metrics_path: /metrics/cadvisor
        # A test cluster's kubelet signs its own certificate.
        tls_config: {insecure_skip_verify: true}
        authorization: {credentials_file: /var/run/secrets/kubernetes.io/serviceaccount/token}
        http_sd_configs: [{url: "http://localhost:8080/nodes", refresh_interval: 5s}]
        metric_relabel_configs:
          - {source_labels: [__name__], regex: "container_(start_time_seconds|cpu_.*|memory_.*|(fs|network)_.*_bytes_total)", action: keep}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: prometheus, namespace: shop}
spec:
  selector: {matchLabels: {app: prometheus}}
  template:
    metadata: {labels: {app: prometheus}}
    spec:
      serviceAccountName: monitoring
      volumes: [{name: config, configMap: {name: prometheus}}, {name: data, emptyDir: {}}]
      containers:
        - name: prometheus
          image: prom/prometheus:v2.53.5
          args: [--config.file=/config/prometheus.yml, --storage.tsdb.path=/data]
          volumeMounts: [{name: config, mountPath: /config}, {name: data, mountPath: /data}]
          readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 2}
        - name: kube-state
          image: local.test/testbed:local
          imagePullPolicy: Never
          command: [tailfit-testbed, kube-state]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: jaeger, namespace: shop}
spec:
  selector: {matchLabels: {app: jaeger}}
  template:
    metadata: {labels: {app: jaeger}}
    spec:
      enableServiceLinks: false
      containers:
        - name: jaeger
          image: jaegertracing/all-in-one:1.31
          args: [--collector.zipkin.host-port=:9411, --memory.max-traces=20000, --log-level=warn]
          readinessProbe: {httpGet: {path: /, port: 14269}, periodSeconds: 2}
