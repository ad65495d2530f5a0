global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job for each fleet. The name `worker` resolves to every replica.
  - job_name: ackwell
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 33333
    # With auth on, a reader's token:
    # authorization:
    #   credentials_file: /run/secrets/ackwell-reader
