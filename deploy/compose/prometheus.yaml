global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [rules.yaml]
scrape_configs:
  - job_name: shop
    static_configs:
      - targets: ["worker:6066"]
