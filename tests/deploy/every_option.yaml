image:
  pullSecrets: [{name: registry}]
env:
  STREAMJOBS_MINING__MAX_ITEMSETS: 5000000
  STREAMJOBS_INPUT__TOPICS: [a, b]
  STREAMJOBS_LOG_LEVEL: warning
secretEnv:
  STREAMJOBS_KAFKA__SASL_PASSWORD: {name: kafka-user, key: password}
secretFiles: [kafka-ca]
podAnnotations: {team: data}
nodeSelector: {pool: compute}
tolerations: [{key: compute, operator: Exists}]
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true}
dashboard: {enabled: true}
autoscaling:
  enabled: true
  prometheusAddress: http://prometheus:9090
  lagPerWorker: {ingest: 2000000}
