good: test.nop
changed: test.succeed_with_changes
bad: test.fail_with_changes
{% for requisite in ['require', 'require_any', 'watch', 'watch_any', 'onchanges', 'onchanges_any', 'onfail', 'onfail_any', 'onfail_all'] %}
{%   for earlier in [['good'], ['changed'], ['bad'], ['good', 'changed'], ['good', 'bad'], ['changed', 'bad']] %}
{{ requisite }}-{{ earlier | join('-') }}:
  cmd.{{ 'wait' if 'watch' in requisite else 'run' }}:
    - name: 'true'
    - {{ requisite }}: {{ earlier }}
{%   endfor %}
{% endfor %}

hear:
  cmd.wait: [name: echo hear >>/opt/log, listen: [file: /opt/code]]
/opt/code:
  file.managed: [contents: new]
drain:
  cmd.run: [name: echo drain >>/opt/log, prereq: [file: /opt/code]]
guarded:
  cmd.run: [name: echo guarded >>/opt/log, onlyif: [test -e /opt/code], unless: grep guarded /opt/log]
masked:
  cmd.run: [name: touch /opt/private, umask: '077', creates: /opt/private]
stateful:
  cmd.run: [name: echo changed=no, stateful: true]
called:
  module.run: [test.echo: [text: hi]]
