{{- with .Values.autoscaling }}
{{- if .enabled }}
{{- if not $.Values.serviceMonitor.enabled }}
{{- fail "autoscaling needs serviceMonitor.enabled" }}
{{- end }}
{{- $address := required "set autoscaling.prometheusAddress" .prometheusAddress }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "streamjobs.metadata" (dict "root" $) }}
spec:
  scaleTargetRef: {name: {{ quote $.Release.Name }}}
  minReplicaCount: {{ max 1 .minReplicas }} # the workers report the lag, so one has to stay
  maxReplicaCount: {{ .maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 900} # each change moves windows between workers
  triggers:
    {{- range $stage, $lag := .lagPerWorker }}
    - type: prometheus
      name: {{ $stage }}
      metadata:
        serverAddress: {{ quote $address }}
        query: sum(streamjobs_consumer_lag{namespace="{{ $.Release.Namespace }}", job="{{ $.Release.Name }}", stage="{{ $stage }}"})
        threshold: {{ int64 $lag | quote }}
    {{- end }}
{{- end }}
{{- end }}
