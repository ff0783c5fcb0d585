include:
  - .prereq
  - forms
web:
  service.running:
    - watch:
      - file: /etc/web.conf
    - require:
      - sls: forms
    - listen:
      - file: conf
conf:
  file.managed:
    - name: /etc/web.conf
    - user: www
    - watch:
      - pkg: package*
copy:
  file.managed:
    - use:
      - file: conf
    - onchanges_in:
      - cmd: reload
donor:
  file.managed:
    - group: adm
    - use_in:
      - file: copy
reload:
  cmd.run:
    - onchanges_any: [conf, package-one]
    - onfail_all: [web]
rescue:
  cmd.run:
    - onfail_any:
      - service: web
    - require_any: [donor]
    - watch_any: [donor]
package-one:
  pkg.installed:
    - require_in:
      - file: /etc/web.conf
      - donor
    - watch_in:
      - service: web
    - listen_in:
      - service: web
    - onfail_in:
      - cmd: rescue
called:
  module.wait:
    - watch: [conf]
