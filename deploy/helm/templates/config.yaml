apiVersion: v1
kind: ConfigMap
{{ include "streamjobs.metadata" (dict "root" .) }}
data:
  job.toml: {{ required "give the job's config: --set-file job=job.toml" .Values.job | toJson }}
