# A state for Salt: installs Brine's minion beside Salt's, and enrols it under the same id and
# with the same config and custom grains. docs/moving.md has the steps.
#
# It needs the binary as salt://brine/brine, and this pillar:
#
#   brine:
#     master: brine.example.com
#     token: the line that `brine key token --uses N` prints
#     take_over: true     # optional: Brine runs `schedule` and `startup_states` from now on
#     grains: [rack]      # optional: grains of Salt's own that Brine lacks, copied as they are now
#     leave_out: [renderer]   # optional: keys of Salt's config that Brine is to do without

{%- set folder = salt['file.dirname'](opts['conf_file']) %}

{#- Salt's `opts` also hold its defaults, all grains and this run's own saltenv and test, so the
    config is read again from its files, and merged as Salt merges it. #}
{%- macro read_into(config, file, default_include=[]) %}
{%-   set own = (salt['file.read'](file) | load_yaml or {}) if salt['file.file_exists'](file) else {} %}
{%-   do config.update(own) %}
{%-   for patterns in [default_include, own.get('include') or []] %}
{%-     set included = {} %}
{%-     for pattern in ([patterns] if patterns is string else patterns) %}
{%-       set whole = pattern if pattern.startswith(('/', '~')) else salt['file.dirname'](file) ~ '/' ~ pattern %}
{%-       for path in salt['file.find'](whole, maxdepth=0) | sort(case_sensitive=true) %}
{%-         set part = {} %}
{%-         do read_into(part, path) %}
{%-         do salt['slsutil.update'](included, part, merge_lists=true) %}
{%-       endfor %}
{%-     endfor %}
{%-     do config.update(included) %}
{%-   endfor %}
{%- endmacro %}
{%- set config = {} %}
{%- do read_into(config, opts['conf_file'], opts['default_include']) %}

{%- set custom = {} %}
{%- if salt['file.file_exists'](folder ~ '/grains') %}
{%-   do custom.update(salt['file.read'](folder ~ '/grains') | load_yaml or {}) %}
{%- endif %}
{%- do custom.update(config.get('grains') or {}) %}
{%- for name in salt['pillar.get']('brine:grains', []) if name in grains %}
{%-   do custom.update({name: grains[name]}) %}
{%- endfor %}

{#- These are about Salt's own link, files and process, or about work that Salt's minion goes on
    doing. Every other key is carried over, since it can change what a state does. #}
{%- set of_salt = [
      'id', 'append_domain', 'id_function', 'grains', 'include', 'default_include',
      'master', 'master_port', 'master_type', 'master_finger', 'publish_port',
      'verify_master_pubkey_sign', 'master_sign_pubkey', 'ssl', 'open_mode', 'autosign_grains',
      'user', 'root_dir', 'pki_dir', 'cachedir', 'log_file',
      'top_file', 'beacons', 'engines', 'reactor',
      'return', 'event_return',
    ] %}
{#- `environment` is Salt's older name for `saltenv`. #}
{%- if config.get('environment') and not config.get('saltenv') %}
{%-   do config.update(saltenv=config['environment']) %}
{%- endif %}
{%- if salt['file.directory_exists'](folder ~ '/gpgkeys') %}
{%-   do config.setdefault('gpg_keydir', folder ~ '/gpgkeys') %}
{%- endif %}
{#- Brine finds the Python of Salt's packages and the host's own by itself, but not a virtualenv's. #}
{%- if not grains['pythonexecutable'].startswith(('/opt/saltstack/', '/usr/bin/')) %}
{%-   do config.setdefault('python', grains['pythonexecutable']) %}
{%- endif %}
{%- for key in of_salt + salt['pillar.get']('brine:leave_out', []) %}
{%-   do config.pop(key, none) %}
{%- endfor %}
{#- Until the switch Salt's minion does this work, and the two share no lock. #}
{%- set waiting = {} %}
{%- for key in ['schedule', 'startup_states'] if key in config %}
{%-   do waiting.update({key: config.pop(key)}) %}
{%- endfor %}
{%- set take_over = salt['pillar.get']('brine:take_over', false) %}
{%- do config.update(
      id=grains['id'],
      master=pillar.get('brine', {}).get('master'),
      join_token=pillar.get('brine', {}).get('token')) %}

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
    - dataset: {{ config | yaml }}
    - mode: '0600'
    - makedirs: true
    - dir_mode: '0755'
    - show_changes: false
    - require: [brine-pillar]

brine-schedule:
  file.serialize:
    - name: /etc/brine/minion.d/schedule-from-salt.{{ 'conf' if take_over else 'off' }}
    - dataset: {{ waiting | yaml }}
    - mode: '0600'
    - show_changes: false
    - require: [brine-config]

brine-other-schedule:
  file.absent:
    - name: /etc/brine/minion.d/schedule-from-salt.{{ 'off' if take_over else 'conf' }}
    - require: [brine-schedule]

brine-grains:
  file.serialize:
    - name: /etc/brine/grains
    - dataset: {{ custom | json }}
    - merge_if_exists: true
    - require: [brine-config]

# This fails, and names the key, if the config asks for something that Brine does not support.
brine-check-config:
  cmd.run:
    - name: /usr/local/bin/brine minion --check-config
    - unless: /usr/local/bin/brine minion --check-config
    - require: [brine-binary, brine-config, brine-grains, brine-other-schedule]

brine-minion:
  cmd.run:
    - name: /usr/local/bin/brine service install minion
    - unless: find /etc/init.d /etc/init /etc/systemd/system /lib/systemd/system -maxdepth 1 -name 'brine-minion*' | grep .
    - require: [brine-check-config]
  service.running:
    - require: [cmd: brine-minion]
    - watch: [brine-binary, brine-config, brine-grains, brine-schedule, brine-other-schedule]
