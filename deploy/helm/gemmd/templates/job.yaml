{{- define "gemmd.job" -}}
{{- $pretune := .Values.pretune -}}
completionMode: Indexed
completions: {{ $pretune.shards }}
parallelism: {{ $pretune.shards }}
backoffLimit: {{ mul 3 $pretune.shards }}
podFailurePolicy:
  rules:
    - action: Ignore
      onPodConditions: [{type: DisruptionTarget, status: "True"}]
    # Bad input stays bad.
    - action: FailJob
      onExitCodes: {operator: In, values: [2]}
template:
  metadata:
    labels:
      {{- include "gemmd.labels" . | nindent 6 }}
      app.kubernetes.io/component: pretune
  spec:
    {{- include "gemmd.pod" . | nindent 4 }}
    restartPolicy: Never
    containers:
      - name: pretune
        image: {{ include "gemmd.image" . }}
        command: [gemmd-pretune]
        args:
          - {{ include "gemmd.word" $pretune.folder }}
          - $(JOB_COMPLETION_INDEX)/{{ $pretune.shards }}
          - {{ include "gemmd.word" $pretune.device }}
          {{- range $pretune.arguments }}
          - {{ include "gemmd.word" . }}
          {{- end }}
        resources: {{ toJson $pretune.resources }}
        securityContext:
          {{- include "gemmd.confinement" . | nindent 10 }}
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: data, mountPath: /data}
          - {name: tmp, mountPath: /tmp}
    volumes:
      - name: data
        persistentVolumeClaim:
          claimName: {{ required "pretune.arguments needs dataClaim" .Values.dataClaim | quote }}
      - name: tmp
        emptyDir: {}
{{- end }}

{{- if .Values.pretune.arguments }}
{{- $spec := include "gemmd.job" . }}
apiVersion: batch/v1
kind: Job
metadata:
  # A job cannot be changed, so an upgrade with other values makes a new one.
  name: {{ include "gemmd.name" . }}-pretune-{{ sha256sum $spec | trunc 8 }}
  labels:
    {{- include "gemmd.labels" . | nindent 4 }}
spec:
  {{- $spec | nindent 2 }}
{{- end }}
