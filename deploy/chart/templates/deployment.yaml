apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "tailfit.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "tailfit.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "tailfit.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tailfit.labels" . | nindent 14 }}
      volumes: {{ toJson .Values.extraVolumes }}
      containers:
        - {{- include "tailfit.container" . | nindent 10 }}
          args:
            - operator
            - --listen=0.0.0.0:8080
            - {{ print "--name=" .Release.Name | quote }}
            {{- range $flag, $value := dict "namespace" .Values.watchNamespace "selector" .Values.selector "prometheus" .Values.prometheus "traces" .Values.traces "failures" .Values.failures }}
            {{- if $value }}
            - {{ print "--" $flag "=" $value | quote }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: RAYON_NUM_THREADS, value: {{ .Values.threads | quote }}}
            # glibc would otherwise keep a heap for each thread that reads a source.
            - {name: MALLOC_ARENA_MAX, value: "2"}
          {{- with .Values.credentialsSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          volumeMounts: {{ toJson .Values.extraVolumeMounts }}
          ports: [{name: metrics, containerPort: 8080}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5, periodSeconds: 5}
