apiVersion: v1
kind: Service
{{ include "streamjobs.metadata" (dict "root" .) }}
spec:
  selector: {{- include "streamjobs.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 6066, targetPort: http}
