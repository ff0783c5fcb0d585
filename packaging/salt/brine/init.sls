# A state for Salt: installs Brine's minion beside Salt's, and enrols it under the same id and
# with the same custom grains. docs/moving.md has the steps.
#
# It needs the binary as salt://brine/brine, and this pillar:
#
#   brine:
#     master: brine.example.com
#     token: the line that `brine key token --uses N` prints
#     grains: [rack]      # optional: grains of Python modules, which are copied as they are now

{%- set folder = salt['file.dirname'](opts['conf_file']) %}
{%- set custom = {} %}
{%- if salt['file.file_exists'](folder ~ '/grains') %}
{%-   do custom.update(salt['file.read'](folder ~ '/grains') | load_yaml or {}) %}
{%- endif %}
{#- Salt has put all grains in place of those of its config, so the files are read again. #}
{%- for file in [opts['conf_file']] + salt['file.find'](folder ~ '/minion.d', name='*.conf', maxdepth=1) %}
{%-   if salt['file.file_exists'](file) %}
{%-     do custom.update((salt['file.read'](file) | load_yaml or {}).get('grains') or {}) %}
{%-   endif %}
{%- endfor %}
{%- for name in salt['pillar.get']('brine:grains', []) if name in grains %}
{%-   do custom.update({name: grains[name]}) %}
{%- endfor %}

brine-pillar:
  test.check_pillar:
    - string: ['brine:master', 'brine:token']

brine-binary:
  file.managed:
    - name: /usr/local/bin/brine
    - source: salt://brine/brine
    - mode: '0755'
    - require: [brine-pillar]

brine-config:
  file.serialize:
    - name: /etc/brine/minion.d/from-salt.conf
    - dataset:
        id: {{ grains['id'] | json }}
        master: {{ pillar.get('brine', {}).get('master') | json }}
        join_token: {{ pillar.get('brine', {}).get('token') | json }}
    - mode: '0600'
    - makedirs: true
    - dir_mode: '0755'
    - show_changes: false
    - require: [brine-pillar]

brine-grains:
  file.serialize:
    - name: /etc/brine/grains
    - dataset: {{ custom | json }}
    - merge_if_exists: true
    - require: [brine-config]

brine-minion:
  cmd.run:
    - name: /usr/local/bin/brine service install minion
    - unless: find /etc/init.d /etc/init /etc/systemd/system /lib/systemd/system -maxdepth 1 -name 'brine-minion*' | grep .
    - require: [brine-binary, brine-config, brine-grains]
  service.running:
    - require: [cmd: brine-minion]
    - watch: [brine-binary, brine-config, brine-grains]
