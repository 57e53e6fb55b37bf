apiVersion: apps/v1
kind: Deployment
{{ include "streamjobs.metadata" (dict "root" .) }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "streamjobs.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "streamjobs.selector" . | nindent 8 }}
      annotations:
        checksum/job: {{ sha256sum .Values.job | quote }} # a new config restarts the workers
        {{- range $name, $value := .Values.podAnnotations }}
        {{ $name }}: {{ $value | quote }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          {{- $repository := required "set image.repository" .Values.image.repository }}
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          env:
            - {name: STREAMJOBS_HTTP__PORT, value: "6066"}
            {{- range $name, $value := .Values.env }}
            {{- /* JSON keeps a large number out of scientific notation, and a list a list. */}}
            {{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
            - {name: {{ quote $name }}, value: {{ quote $text }}}
            {{- end }}
            {{- range $name, $reference := .Values.secretEnv }}
            - {name: {{ quote $name }}, valueFrom: {secretKeyRef: {{ toJson $reference }}}}
            {{- end }}
          ports:
            - {name: http, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: job, mountPath: /etc/streamjobs, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- range $number, $secret := .Values.secretFiles }}
            - {name: secret-{{ $number }}, mountPath: /secrets/{{ $secret }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: job, configMap: {name: {{ quote .Release.Name }}}}
        - {name: tmp, emptyDir: {sizeLimit: 256Mi}}
        {{- range $number, $secret := .Values.secretFiles }}
        - {name: secret-{{ $number }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
