app:
  port: 80
  hosts: [a, b]
  mode: 0644
  since: 2020-01-02
ports:
  80: http
  443: https
