{{- define "tailfit.labels" -}}
app.kubernetes.io/name: tailfit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* What the operator's pod and the one that releases have in common, but for their container. */}}
{{- define "tailfit.pod" -}}
serviceAccountName: {{ .Release.Name | quote }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- end }}

{{- define "tailfit.container" -}}
name: tailfit
image: {{ printf "%s:%s" (required "set image.repository to the image that you built from the Dockerfile" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
command: [tailfit]
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
