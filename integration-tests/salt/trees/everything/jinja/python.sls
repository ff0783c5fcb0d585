{% set items, seen = [], {'deep': {}} %}
{% for n in range(9) %}
  {% if n % 2 %}{% continue %}{% elif n > 5 %}{% break %}{% endif %}
  {% do items.append(n) %}
  {% do seen.deep.update({n | string: [n]}) %}
{% endfor %}
{% set alias = items %}
{% do alias.extend([7, 8]) or alias.insert(0, items.pop()) %}
{% do seen.setdefault('list', []).append('x') %}
{% set ns = namespace(all=[]) %}
{% for key, value in pillar.get('ports', {}).items() %}{% do ns.all.append(key + 1) %}{% endfor %}
python:
  test.nop:
    - changed: {{ [items, seen, ns.all, seen.copy().pop('none', 0)] | json }}
    - printed: {{ {'a': [1, 'b', true]} }}
    - formats: {{ ['%s:%03d' % ('a', 7), '%(k)s' % {'k': 'v'}, 'x' ~ '%d%%' % 5 ~ 'y', -7 % 3, 2 * 7 % 4, '{}-{k}'.format(1, k=2)] | json }}
    - text: {{ ['a.b.c'.rsplit('.', 1), 'a=b=c'.partition('='), 'a=b=c'.rpartition('='), ' a  b c '.split(None, 1), '7'.zfill(3), 'ab'.center(5, '*'), 'a'.startswith(('a', 'b'))] | json }}
    - tests: {{ [{} is sequence, 'a' is sequence, none is iterable, [] is list, 'abc' is match('a.'), 1 is number, {} is mapping, 'cmd.run' in salt, 'no.such' in salt] | json }}
    - builtin: {{ ['x' | int, '' | default('d', boolean=true), {'b': 1, 'a': 2} | dictsort(false, 'value'), 'a\n\nb\n' | indent(2), [2, 1, 3] | sort(true), 7 // 2, 7 / 2, none | string, [1] + [2]] | json }}
    - order_of: {{ [1 < 2 <= 2, 'a' > 'b' or 7 % 4 + 1 >= 4, [1, 2] < [1, 3], not -1 > 0, true > 0] | json }}
    - numbers: {{ [' 12\n' | int, '1.5\n' | float, '1_000' | int] | json }}
    - more: {{ ['hello'.find('l', 3), 'abc\n' | regex_search('c$'), '10.0.0.1/24' | is_ip, '/a/b' | path_join('../c'), [1, [2, [3]]] | flatten(1), 'a b c d e f g h i' | truncate(9)] | json }}
    - rows: {% for row in [1, 2, 3] | batch(2) if row %}{% do row.append(0) %}{{ row | join }}{% endfor %}
    - tuple: "{{ 1, 'a' }}"
