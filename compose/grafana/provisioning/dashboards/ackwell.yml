apiVersion: 1
providers:
  - name: Ackwell
    type: file
    options:
      path: /var/lib/grafana/dashboards
