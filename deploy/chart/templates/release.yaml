{{- if and .Values.releaseOnUninstall .Values.rbac.act }}
# Without it, a workload whose HPA was taken over would be left with no scaler at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ print .Release.Name "-release" | quote }}
  namespace: {{ .Release.Namespace | quote }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 1
  template:
    spec:
      restartPolicy: Never
      {{- include "tailfit.pod" . | nindent 6 }}
      containers:
        - {{- include "tailfit.container" . | nindent 10 }}
          args:
            - release
            - {{ ternary "--all-namespaces" (print "--namespace=" .Values.watchNamespace) (empty .Values.watchNamespace) | quote }}
            {{- with .Values.selector }}
            - {{ print "--selector=" . | quote }}
            {{- end }}
{{- end }}
