tool:
  pkg.installed: [version: '1.0']
other: pkg.latest
sudo-ldap: pkg.removed
thing:
  service.running: [enable: true, watch: [file: /opt/app/etc/app.conf]]

builders:
  group.present: [gid: 3000]
ann:
  user.present: [uid: 3001, groups: [builders], shell: /bin/bash, fullname: Ann, workphone: '12', maxdays: 90]
  ssh_auth.present: [name: {{ pillar.key }}, user: ann, enc: ssh-ed25519, comment: laptop, options: [no-pty]]
  cron.present: [name: date >/dev/null, user: ann, minute: 5, identifier: clock, comment: Each hour]
robot:
  user.present: [system: true, gid: builders, home: /opt/robot, createhome: false]
games:
  user.absent: []
MAILTO:
  cron.env_present: [value: ops, user: ann]
git.example:
  ssh_known_hosts.present: [key: {{ pillar.key }}, enc: ssh-ed25519, user: ann, hash_known_hosts: false]
net.ipv4.ip_default_ttl:
  sysctl.present: [value: 77]
