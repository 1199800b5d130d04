# Copy these into your own configuration. The rules expect the job's name.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: habitus
    scrape_interval: 30s
    static_configs:
      # Any other name or address must be among the node's http_names.
      - targets: ["localhost:8104"]
