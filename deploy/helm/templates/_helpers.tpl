{{- define "streamjobs.selector" -}}
app.kubernetes.io/name: streamjobs
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Takes a dict of `root`, and optionally a `suffix` for the name and further `labels`. */}}
{{- define "streamjobs.metadata" -}}
metadata:
  name: "{{ .root.Release.Name }}{{ .suffix | default "" }}"
  labels:
    {{- include "streamjobs.selector" .root | nindent 4 }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    {{- range $name, $value := .labels }}
    {{ $name }}: {{ $value | quote }}
    {{- end }}
{{- end }}
