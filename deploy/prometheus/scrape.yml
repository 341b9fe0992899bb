# A whole configuration for one daemon started with --http 9747. The rules and the Grafana
# dashboard expect the job to be named gemmd.
global:
  scrape_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: gemmd
    static_configs:
      - targets: ["127.0.0.1:9747"]
