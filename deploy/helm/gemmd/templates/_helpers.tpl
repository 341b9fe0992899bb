{{/* Short enough for a job's suffix and a pod's index to follow. */}}
{{- define "gemmd.name" -}}
{{ contains "gemmd" .Release.Name | ternary .Release.Name (print .Release.Name "-gemmd") | trunc 39 | trimSuffix "-" }}
{{- end }}

{{- define "gemmd.labels" -}}
app.kubernetes.io/name: gemmd
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gemmd.image" -}}
{{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{/* One argument, which Kubernetes is not to search for $(VARIABLE). */}}
{{- define "gemmd.word" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{- define "gemmd.pod" -}}
automountServiceAccountToken: false
# A service named gemmd would set variables that start with GEMMD_.
enableServiceLinks: false
{{- with .Values.runtimeClassName }}
runtimeClassName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsUser: {{ int64 .Values.user }}
  runAsGroup: {{ int64 .Values.user }}
  runAsNonRoot: {{ ne (int64 .Values.user) 0 }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "gemmd.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
{{- end }}
