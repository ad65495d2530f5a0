global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each fleet. A service's name resolves to every replica.
  - job_name: ackwell
    dns_sd_configs:
      - names: [console, worker]
        type: A
        port: 33333
    # A reader's token.
    authorization:
      credentials_file: /monitoring-secrets/token
