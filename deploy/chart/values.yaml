image:
  # Build it from the Dockerfile, and push it where your nodes can pull it.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The sources of objectives that name none. Credentials go to these addresses alone.
prometheus: ""
traces: ""
# A Secret with any of TAILFIT_PROMETHEUS_TOKEN, TAILFIT_PROMETHEUS_BASIC, TAILFIT_TRACES_TOKEN
# and TAILFIT_TRACES_BASIC.
credentialsSecret: ""

# Keep only this namespace, with a Role there in place of a ClusterRole.
watchNamespace: ""
# Keep only the objectives with these labels, such as team=shop.
selector: ""

# Warn of containers that are about to fail: `shipped`, or the path of a model in one of extraVolumes.
failures: ""

rbac:
  # With false, the operator may recommend and cannot change any workload.
  act: true
  # Kinds of workload other than Deployments, such as {group: apps, resource: statefulsets}.
  kinds: []

# Hand every workload back before `helm uninstall` removes the operator.
releaseOnUninstall: true

# One leads, and the rest wait to take over.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 256Mi}
  limits: {memory: 1Gi}
# The threads that train a model.
threads: 2
# Further flags of `tailfit operator`, and any files that they name.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus Operator.
  prometheusOperator: false
  # A ConfigMap that Grafana's sidecar loads.
  dashboard: false
  # The labels by which your Prometheus or Grafana finds those.
  labels: {}
