{{- if .Values.daemon.enabled }}
{{- $daemon := .Values.daemon }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "gemmd.name" . }}
  labels:
    {{- include "gemmd.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "gemmd.labels" . | nindent 6 }}
      app.kubernetes.io/component: daemon
  template:
    metadata:
      labels:
        {{- include "gemmd.labels" . | nindent 8 }}
        app.kubernetes.io/component: daemon
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $daemon.port }}
    spec:
      {{- include "gemmd.pod" . | nindent 6 }}
      hostIPC: {{ $daemon.hostNamespaces }}
      hostPID: {{ $daemon.hostNamespaces }}
      initContainers:
        # The kubelet makes a host's folders for root, and fsGroup does not apply to them.
        - name: own-folders
          image: {{ include "gemmd.image" . }}
          command: [chown, {{ int64 .Values.user | quote }}, /run/gemmd, /var/lib/gemmd]
          securityContext:
            {{- include "gemmd.confinement" . | nindent 12 }}
            runAsUser: 0
            runAsNonRoot: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/gemmd}
            - {name: cache, mountPath: /var/lib/gemmd}
      containers:
        - name: gemmd
          image: {{ include "gemmd.image" . }}
          command: [gemmd]
          args:
            - --listen=unix:/run/gemmd/gemmd.sock
            - --cache=/var/lib/gemmd/cache.db
            - --http=0.0.0.0:{{ $daemon.port }}
            - --log-format=json
            {{- range $daemon.imports }}
            - {{ include "gemmd.word" (print "--import=" .) }}
            {{- end }}
            {{- range $daemon.flags }}
            - {{ include "gemmd.word" . }}
            {{- end }}
          env:
            # It sees every GPU and requests none, so that all of them stay free for its clients.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
          ports:
            - {name: http, containerPort: {{ $daemon.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources: {{ toJson $daemon.resources }}
          securityContext:
            {{- include "gemmd.confinement" . | nindent 12 }}
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: socket, mountPath: /run/gemmd}
            - {name: cache, mountPath: /var/lib/gemmd}
            - {name: tmp, mountPath: /tmp}
            {{- if $daemon.imports }}
            - {name: data, mountPath: /data, readOnly: true}
            {{- end }}
      volumes:
        - name: socket
          hostPath: {path: {{ quote $daemon.socketFolder }}, type: DirectoryOrCreate}
        - name: cache
          hostPath: {path: {{ quote $daemon.cacheFolder }}, type: DirectoryOrCreate}
        - name: tmp
          emptyDir: {}
        {{- if $daemon.imports }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ required "daemon.imports needs dataClaim" .Values.dataClaim | quote }}
        {{- end }}
{{- end }}
