{{- $role := ternary "ClusterRole" "Role" (empty .Values.watchNamespace) }}
{{- $name := printf "%s-%s-objectives" .Release.Namespace .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}
metadata:
  name: {{ quote $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
rules:
  - {apiGroups: [tailfit.dev], resources: [latencyobjectives, functionpools], verbs: [get, list, watch]}
  - {apiGroups: [tailfit.dev], resources: [latencyobjectives/status, functionpools/status], verbs: [patch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods, limitranges], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- range .Values.rbac.kinds }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}], verbs: [list, watch]}
  - {apiGroups: [{{ quote .group }}], resources: [{{ print .resource "/scale" | quote }}], verbs: [get]}
  {{- end }}
  {{- if .Values.rbac.act }}
  # It patches a workload only to write its claim there.
  {{- range append .Values.rbac.kinds (dict "group" "apps" "resource" "deployments") }}
  - {apiGroups: [{{ quote .group }}], resources: [{{ quote .resource }}, {{ print .resource "/scale" | quote }}], verbs: [patch]}
  {{- end }}
  # A rollback replaces a Deployment's annotations, and its ReplicaSets show what they were.
  - {apiGroups: [apps], resources: [replicasets], verbs: [list]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, create, patch, delete]}
  {{- if .Values.releaseOnUninstall }}
  # `tailfit release` pauses the objectives and the pools.
  - {apiGroups: [tailfit.dev], resources: [latencyobjectives, functionpools], verbs: [patch]}
  # It fails unless it can see that no StatefulSet has a claim.
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list]}
  {{- end }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $role }}Binding
metadata:
  name: {{ quote $name }}
  {{- with .Values.watchNamespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $role }}, name: {{ quote $name }}}
subjects: [{kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ quote .Release.Name }}], verbs: [get, patch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "tailfit.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote .Release.Name }}}
subjects: [{kind: ServiceAccount, name: {{ quote .Release.Name }}, namespace: {{ quote .Release.Namespace }}}]
