apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "streamjobs.metadata" (dict "root" .) }}
spec:
  maxUnavailable: {{ .Values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow # or an outage of Kafka would block every node drain
  selector:
    matchLabels: {{- include "streamjobs.selector" . | nindent 6 }}
