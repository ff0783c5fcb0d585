include:
  - .users:
      defaults: {shell: /bin/zsh}
      key: site:people
role: web
app:
  hosts: [c]
  family: {{ grains.os_family }}
