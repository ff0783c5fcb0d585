"""A grammar of templates, for compare_templates.py.

In a rule, `<kind>` stands for an expression of that kind. Now and then it gets one of another kind,
or loses its parentheses, which tries errors and precedence. `«a=<x>; b=<y>»` stands for optional
arguments, of which some are given by position and some by name.
"""

import random
import re

PILLAR = {
    "name": "web-01",
    "port": 8080,
    "ratio": 0.25,
    "none": None,
    "motd": "first line\nsecond 'line'\n\n  third\n",
    "packages": ["vim", "Git", "curl", "vim"],
    "nginx": {"workers": 4, "ssl": {"on": True, "ciphers": ["a", "b"]}, "Alias": "é"},
    "users": [
        {"name": "bob", "uid": 1002, "groups": ["dev"], "shell": "sh"},
        {"name": "Al", "uid": 1001, "groups": [], "shell": "SH", "admin": True},
        {"name": "cy", "uid": 1001, "groups": ["dev", "ops"], "shell": "zsh"},
    ],
}
VARIABLES = {"cfg": {"z": 1, "a": {"y": "two\nlines", "b": [1, {"k": None, "c": 2.5}]}, "m": "x"}}
FILES = {
    "map.jinja": "{% set shared = {'k': [1]} %}{% set seen = outer | default('no') %}"
    "{% macro add(x) %}{% do shared.k.append(x) %}{{ shared.k }}{% endmacro %}text\n",
    "lib/user.jinja": "{% from 'map.jinja' import shared %}{% do shared.update(by='user') %}"
    "{% import 'map.jinja' as own with context %}{% set saw = own.seen %}{% set at = tpldir %}",
    "part.txt": "[{{ outer | default('no') }}{% set inner = 1 %}]\r\n\n",
    "data.yaml": "b: {{ 1 + 1 }}\na: [x, 0644, 1.10, yes, !!int '7', !!binary aGk=]\n",
    "data.json": '{"b": 1e3, "a": [null]}\n',
}

WORDS = r"""
    '' 'a' 'abc' 'Hello' "it's" 'A-b_c' 'a,b,,c' 'x=1&y=/2' 'é' 'ÉCOLE' 'straße' '日本' '😀'
    '42' '-7' '3.50' '1e3' '0x1f' '010' '1_000' 'yes' 'null' 'None' 'a:b' '<b>"&"</b>' '#x' '~'
    'a\/b' '\d+\.' '\x41\101\u00e9\U0001F600' '\a\v\0' 'a\\b' '\é' 'a\tb' 'a\nb\n' 'a\r\nb\rc'
    '\u00a0x' '\u200b' '%' '{}' '*' '2020-01-02' '/etc//a/../b/' 'a'"b" pillar.name pillar.motd
"""
# Each value of these kinds is written out. White space separates those of a one-line string.
LEAVES = {
    "text": [
        *WORDS.split(),
        "'  two  words '",
        "' 12 '",
        "'key: value'",
        '"o\'neil mc-donald (jr) 2nd"',
        "'A well-known, long--winded sentence that goes on and on, to pass eighty columns by far.'",
    ],
    "int": "0 1 2 3 7 10 25 255 1000 1_024 0x1F 0o644 0b11 (-1) (-7) 9007199254740993 pillar.port",
    "float": "0.0 0.5 1.0 1.5 2.5 2.675 (-0.5) 0.1 0.00001 1e21 1e15 1e16 1234.5678 pillar.ratio",
    "bool": "true false True False",
    "none": "none None pillar.none",
    "undefined": "nope pillar.nope pillar.packages[9] pillar['a']",
    "texts": "[] ['a'] ['b','A','a','B'] ['10','9'] pillar.packages ('x','y')",
    "ints": "[] [1] [3,1,2] [1,1.0,true,0] [2.5,-1] range(4) (2,1)",
    "records": "pillar.users [] [{'name':'x','uid':0},{'uid':5}]",
    "map": "{} {'b':1,'a':2,'B':0} {2:'x',1:'y'} {'k':none,1:true} pillar.nginx cfg cfg.a",
    # These never get a value of another kind.
    "SMALL": "0 1 2 3 4",
    "INDEX": "0 1 2 5 -1 -2 -9",
    "BOUND": ["", "", "0", "1", "2", "-1", "-2", "9", "none"],
    "WIDTH": "3 5 8 11 20",
    "SEP": ["','", "' '", "'-'", "'a'", "''", "'\\n'", "', '", "'b,'"],
    "KEY": "'a' 'b' 'k' 'z' 'workers' 'ssl' 1 2.0 true",
    "PATH": "'a' 'a:b' 'a:b:0' 'ssl:on' 'ssl:ciphers:-1' 'x:y' 'a:b:c' '1' 'workers:x'",
    "FIELD": "'name' 'uid' 'shell' 'admin' 'groups' 'groups.0' 'uid,name'",
    "REGEX": r"""'a' '^\\w+' '(\\d+)' '(a)|(b)' '\\s+' 'l+o$' '[A-C]' '(?P<n>.)\\b' '^.*$' 'x*' '('""",
    "REPLACEMENT": r"""'' '-' '\\1' '<\\g<0>>' '$1' '\\n'""",
    "ADDRESS": """'10.0.0.1' '10.0.0.1/8' '10.0.0.1/33' '10.0.0.1/255.0.0.0' '010.0.0.1' '1.2.3' '::1'
        'fe80::1%eth0' 'fe80::1%eth0/64' 'fe80::1%' '2001:db8::/129' '::ffff:1.2.3.4' 'host' 5 none""",
    "SCALAR": """'1' '0644' '-010' '089' '0x1F' '1_0' '1:30' '1:30.5' '1.5' '1.' '.5' '-.5' '1e3'
        '1.0e+3' 'yes' 'No' 'y' '~' '' '2020-01-02' '18446744073709551615' '[a,1]' '"q"' '+1' '1__0'""",
    "FLAGS": ["", "", "", "-", "0", "+", " ", "#", "5", "-6", "08", ".0", ".2", "+9.3", "#06"],
    "SPEC": ["", "", "", ">7", "<4", "*^9", "08", "+", ",", "010,", "_", ".2", "9.3", "#", "=+6"],
    "ANY_TEST": """defined undefined none boolean true false integer float number string mapping
        sequence iterable callable escaped list lower upper""",
    "ORDER_TEST": "eq equalto ne lt lessthan le gt greaterthan ge",
    "ORDER": "== != < <= > >=",
    "ARITHMETIC": "+ - * / // %",
    "CASE": "upper lower title capitalize swapcase casefold strip lstrip rstrip",
    "FORM": """isalnum isalpha isascii isdecimal isdigit isidentifier islower isnumeric isprintable
        isspace istitle isupper""",
    "SEARCH": "count find rfind index rindex",
    "TEXT_FILTER": """upper lower title capitalize trim string e escape forceescape safe striptags
        urlencode reverse quote md5 sha1 sha256 sha512 base64_encode regex_escape yaml_dquote
        yaml_squote load_text""",
    "SERIALIZER": "yaml json tojson python pprint string yaml_encode",
    "COMBINE": "union intersect difference symmetric_difference",
}
# A kind that is one of several others.
UNIONS = {
    "number": "int float",
    "list": "texts ints records mixed",
    "any": "text text int float bool none texts ints records mixed map",
    "sized": "text texts ints map",
}
# One rule on each line.
RULES = {
    "text": r"""
        <text> + <text>
        <any> ~ <any>
        <text> * <SMALL>
        <text>[<INDEX>]
        <text>[<BOUND>:<BOUND>]
        <text>[<BOUND>:<BOUND>:<BOUND>]
        <texts>[<INDEX>]
        <text> if <bool> else <text>
        <text> or <text>
        <text>.<CASE>()
        <text>.strip(<SEP>)
        <text>.rstrip(<text>)
        <text>.replace(<SEP>, <text>)
        <text>.replace(<SEP>, <text>, <INDEX>)
        <text>.removeprefix(<SEP>)
        <text>.removesuffix(<SEP>)
        <text>.center(<WIDTH>)
        <text>.ljust(<WIDTH>, <SEP>)
        <text>.rjust(<WIDTH>)
        <text>.zfill(<WIDTH>)
        <text>.expandtabs(«tabsize=<SMALL>»)
        <text>.encode().decode('utf-8')
        <text>.encode() | string
        <text>.encode('ascii').hex()
        <SEP>.join(<texts>)
        '%<FLAGS>s|' % <any>
        '%<FLAGS>r %a' % (<any>, <text>)
        '%<FLAGS>d %<FLAGS>i%%' % (<number>, <number>)
        '%<FLAGS>x %<FLAGS>X %<FLAGS>o %c' % (<int>, <int>, <int>, 65)
        '%<FLAGS>f %<FLAGS>e' % (<number>, <number>)
        '%<FLAGS>g %<FLAGS>G' % (<number>, <number>)
        '%*d %.*f' % (<INDEX>, <int>, <SMALL>, <float>)
        '%(a)<FLAGS>s %(b)s' % <map>
        <text> % <any>
        '%<FLAGS>s %s' | format(<any>, <any>)
        '%(a)s' | format(a=<any>)
        '{} {{}} {}'.format(<any>, <any>)
        '{1!r} {0!s:<SPEC>} {k!a}'.format(<any>, <any>, k=<text>)
        '{:<SPEC>}'.format(<any>)
        '{:<SPEC>} {:<SPEC>s}'.format(<number>, <text>)
        '{0:<SPEC>d} {0:<SPEC>x} {0:<SPEC>b}'.format(<int>)
        '{0:<SPEC>f} {0:<SPEC>e} {0:<SPEC>g} {0:<SPEC>%}'.format(<number>)
        '{0[a]} {0.b} {1[0]}'.format(<map>, <list>)
        '{:{}}'.format(<text>, <WIDTH>)
        '{a}'.format(**<map>)
        '{a}'.format_map(<map>)
        '{}{}'.format(*<list>)
        <text>.format(<any>)
        <text> | <TEXT_FILTER>
        <text> | <TEXT_FILTER>
        <any> | <TEXT_FILTER>
        <any> | <SERIALIZER>
        <any> | <SERIALIZER>
        <any> | yaml(«flow_style=<bool>»)
        [<map>, <list>, <text>] | yaml(none)
        <any> | json(«sort_keys=<bool>; indent=<SMALL>»)
        <any> | tojson(«indent=<SMALL>»)
        <any> | tojson(sort_keys=<bool>, ensure_ascii=<bool>, separators=(',', ':'))
        <text> | center(«width=<WIDTH>»)
        <text> | trim(«chars=<SEP>»)
        <text> | indent(«width=<SMALL>; first=<bool>; blank=<bool>»)
        <text> | indent(«width=<SEP>; first=<bool>»)
        <text> | truncate(«length=<WIDTH>; killwords=<bool>; end=<SEP>; leeway=<SMALL>»)
        <text> | wordwrap(«width=<WIDTH>; break_long_words=<bool>; wrapstring=<SEP>; break_on_hyphens=<bool>»)
        <any> | replace(<SEP>, <any>, «count=<INDEX>»)
        <text> | regex_replace(<REGEX>, <REPLACEMENT>, «ignorecase=<bool>; multiline=<bool>»)
        <text> | base64_encode | base64_decode
        <text> | path_join(<text>, <text>)
        <list> | join(«d=<SEP>»)
        <records> | join(<SEP>, attribute=<FIELD>)
        <texts> | first
        <texts> | last
        <texts> | max
        <texts> | min
        <map> | urlencode
        <map> | xmlattr(«autospace=<bool>»)
        <number> | filesizeformat(«binary=<bool>»)
        <undefined> | default(«default_value=<text>»)
        <any> | d(<text>, «boolean=<bool>»)
        (<text> if <bool>) ~ <text>
        (<text> if <bool>) | default('unset')
        [<text>] | random
        <text> | attr('upper')()
    """,
    "int": """
        <int> <ARITHMETIC> <int>
        <int> + <int> * <int> - <int> // <int>
        (<int> | abs) ** <SMALL> ** <SMALL>
        - <int>
        + <bool>
        <sized> | length
        <sized> | count
        <text> | wordcount
        <text> | int(«default=<any>; base=16»)
        <text> | int(base=0)
        <any> | int(«default=<none>»)
        <number> | abs
        <text>.<SEARCH>(<SEP>)
        <text>.<SEARCH>(<SEP>, <INDEX>, <INDEX>)
        <list>.count(<any>)
        <ints>.index(<SMALL>)
        <ints>.index(1, <INDEX>)
        <ints> | sum(start=<int>)
        <records> | sum(«attribute=<FIELD>; start=<int>»)
        <ints> | max
        <ints> | min
    """,
    "float": """
        <number> <ARITHMETIC> <number>
        <number> <ARITHMETIC> <number> <ARITHMETIC> <number>
        (<number> | abs) ** <INDEX>
        -2 ** 2 ** -1
        <any> | float(«default=<any>»)
        <number> | round(«precision=<INDEX>; method='floor'»)
        <number> | round(<SMALL>, 'ceil')
        <text> | to_num
        <number> | str_to_num
    """,
    "bool": """
        <number> <ORDER> <number>
        <text> <ORDER> <text>
        <ints> <ORDER> <ints>
        <any> <ORDER> <any>
        <number> <ORDER> <SMALL> <ORDER> <SMALL>
        <any> == <any>
        <map> != <map>
        <any> in <list>
        <text> not in <text>
        <KEY> in <map>
        <KEY> in <map>.keys()
        not <any>
        <any> and <any> or not <any>
        <any> is <ANY_TEST>
        <any> is not <ANY_TEST>
        <undefined> is <ANY_TEST>
        <number> is <ORDER_TEST>(<number>)
        <int> is <ORDER_TEST> 2
        <int> is odd
        <int> is even
        <int> is divisibleby(<SMALL>)
        <any> is in(<list>)
        <any> is sameas none
        <any> is sameas(true)
        'upper' is filter and 'odd' is test and 'nope' is not filter
        <text> is match(<REGEX>, «ignorecase=<bool>; multiline=<bool>»)
        <any>.append is defined
        <any>.items is callable
        <text>.<FORM>()
        <text>.startswith(<SEP>)
        <text>.endswith((<SEP>, <text>), <INDEX>)
        <any> | to_bool
        <any> | is_list
        <any> | is_iter
        <list> | exactly_one_true
        <ADDRESS> | is_ip
        <ADDRESS> | is_ipv4
        <ADDRESS> | is_ipv6
    """,
    # Python's sets have no fixed order, so a rule that may make one sorts it.
    "texts": """
        [<text>, <text>]
        <texts> + <texts>
        <texts>[<BOUND>:<BOUND>:<BOUND>]
        <text>.split(«sep=<SEP>; maxsplit=<INDEX>»)
        <text>.rsplit(«sep=<SEP>; maxsplit=<INDEX>»)
        <text>.splitlines(«keepends=<bool>»)
        <text>.partition(<SEP>)
        <text>.rpartition(<SEP>)
        <sized> | list
        <map>.keys()
        <texts> | sort(«reverse=<bool>; case_sensitive=<bool>»)
        <texts> | reverse | list
        <texts> | map('<TEXT_FILTER>') | list
        <texts> | map('replace', 'a', 'b', count=1)
        <texts> | select('match', <REGEX>) | list
        <texts> | reject('in', <texts>) | list
        (<list> | list) | unique
        (<texts> | list) | <COMBINE>(<texts>)
        <texts> | map('string') | unique | sort(case_sensitive=true)
        ('a', 'b') | <COMBINE>(('b', 'c')) | sort
        (pillar.nginx.keys() - <texts>) | sort
        <records> | map(attribute=<FIELD>) | list
        <records> | map(attribute=<FIELD>, default=<text>) | list
        <text> | regex_search(<REGEX>, «ignorecase=<bool>; multiline=<bool>»)
        <text> | regex_match(<REGEX>, «ignorecase=<bool>»)
    """,
    "ints": """
        [<int>, <number>, <int>]
        (<int>, <int>)
        <ints> * <SMALL>
        range(<INDEX>, <INDEX>, <INDEX>)
        range(<SMALL>) | list
        <ints>[<BOUND>:<BOUND>]
        <ints> | sort(«reverse=<bool>»)
        <texts> | map('int') | list
        <ints> | select('<ORDER>', <number>) | list
        <ints> | reject('odd')
        <list> | select | list
        (<ints> | list) | <COMBINE>(<ints>)
    """,
    "records": """
        <records> | sort(«reverse=<bool>; case_sensitive=<bool>; attribute=<FIELD>»)
        <records> | sort(attribute=<FIELD>)
        <records> | selectattr(<FIELD>) | list
        <records> | selectattr(<FIELD>, '<ANY_TEST>') | list
        <records> | rejectattr('uid', '<ORDER>', 1001) | list
        [<records> | selectattr(<FIELD>, 'equalto', <any>) | first]
        [<map>, <map>]
    """,
    "mixed": """
        [<any>, <any>]
        (<any>,)
        <map>.items()
        <map>.values() | list
        <map> | items | list
        <undefined> | items | list
        <map> | dictsort(«case_sensitive=<bool>; by='value'; reverse=<bool>»)
        <list> | batch(<SMALL>, «fill_with=<any>») | list
        <list> | slice(<SMALL>, «fill_with=<any>») | list
        <records> | groupby(<FIELD>, «default=<text>; case_sensitive=<bool>») | map('list') | list
        <records> | groupby('shell') | map(attribute='grouper') | list
        [<list>, <any>, [<list>]] | flatten(«levels=<SMALL>; preserve_nulls=<bool>»)
        <list> | zip(<sized>) | list
        <any> | sequence
        [<map>.get(<KEY>), <map>.get(<KEY>, <any>)]
        [<map>[<KEY>]]
        [<map> | traverse(<PATH>, «default=<any>; delimiter=':'»)]
        [<SCALAR> | load_yaml]
        [(<any> | yaml ~ '') | load_yaml]
        [<any> | json | load_json]
    """,
    "map": """
        {<text>: <any>, <KEY>: <any>}
        {'a': <any>, 'b': <text>}
        dict(<map>, a=<any>)
        dict(<texts> | zip(<ints>))
        odict([('z', <any>), ('a', <any>)])
        <map>.copy()
        {}.fromkeys(<texts>, <int>)
        <map> | set_dict_key_value(<PATH>, <text>)
        <map> | append_dict_key_value(<PATH>, <int>)
        <map> | extend_dict_key_value(<PATH>, <ints>)
        <map> | update_dict_key_value(<PATH>, {'n': <int>})
    """,
    "CHANGE_LIST": """
        append(<int>)
        extend(<ints>)
        insert(<INDEX>, <text>)
        pop()
        pop(<INDEX>)
        remove(<SMALL>)
        sort()
        sort(reverse=<bool>)
        reverse()
        clear()
    """,
    "CHANGE_MAP": """
        update({'a': <int>}, b=<text>)
        update([(<KEY>, <int>)])
        setdefault(<KEY>, <int>)
        pop(<KEY>)
        pop(<KEY>, <text>)
        popitem()
        clear()
    """,
    "TEMPLATE": """
        {% set x = <list> %}{% set y = x %}{{ x.<CHANGE_LIST> }} {{ y }}
        {% set x = <map> %}{% set y = [x] %}{{ x.<CHANGE_MAP> }} {{ y }}
        {% set x = <list> %}{{ x | list }} {{ x | list }} {{ 'true' if x }}
        {% if <any> %}a{% elif <any> %}b{% else %}c{% endif %}
        {% for x in <sized> %}{{ loop.index }}/{{ loop.length }} {{ x }}{{ ',' if not loop.last }}{% else %}empty{% endfor %}
        {% for x in <list> if x %}{{ loop.revindex0 }}{{ loop.cycle('a', 'b') }}{{ loop.changed(x) }}{{ loop.previtem | d }}{% endfor %}
        {% for k, v in <map>.items() %}{% if v == 1 %}{% continue %}{% endif %}{{ k }}={{ v }}{% if v == 2 %}{% break %}{% endif %}{% endfor %}
        {% for x in <list> recursive %}{{ loop.depth }}{{ loop(x) if x is list else x }}{% endfor %}
        {% for name, rows in <records> | groupby('uid') %}{{ name }}{{ rows | length }}{% endfor %}
        {% set a, b = <sized> %}{{ b }}{{ a }}
        {% set a = <any> %}{% with a = <any>, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}
        {% set n = namespace(v=<int>) %}{% for x in <ints> %}{% set n.v = n.v + x %}{% set lost = x %}{% endfor %}{{ n.v }}{{ lost is defined }}
        {% set x | <TEXT_FILTER> %}{% set y = 1 %} {{ <any> }} {% endset %}{{ x }}{{ y is defined }}
        {% filter indent(2, true) | <TEXT_FILTER> %}{{ <text> }}{% endfilter %}
        {% macro m(a, b=a, c=<any>) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(«a=<any>; b=<any>; c=<any>») }}
        {% macro m(a=1) %}{{ a | d('undefined') }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(<undefined>, <any>, z=<any>) }}{{ m() }}
        {% set x = <int> %}{% macro m() %}{% set x = x + 1 %}{{ x }}{% endmacro %}{{ m() }}{{ x }}
        {% macro m(x) %}({{ caller(x) }}){% endmacro %}{% call(y) m(<any>) %}{{ y }}{% endcall %}
        {% set c = cycler(<any>, <any>) %}{% set j = joiner(«sep=<SEP>») %}{% for x in range(3) %}{{ j() }}{{ c.next() }}{{ c.current }}{% endfor %}
        {% load_yaml as x %}{{ <any> | yaml }}{% endload %}{{ x }}
        {% load_json as x %}{{ <any> | tojson }}{% endload %}{{ x }}
        {% autoescape true %}{{ <text> }}{% endautoescape %}
        {% autoescape true %}{{ pillar.name | e ~ <text> }} {{ [pillar.name | safe, <text>] | join('&') }}{% endautoescape %}
        {% set x = <any> %}{% set y = [x, 1] %}{{ {'b': y, 'a': [x, y], 'c': x} | yaml(«flow_style=<bool>») }}
        {{ <undefined> }}
        {{ <undefined> | <SERIALIZER> | default('unset') }}
        {{ <any>, <any> }}
    """,
}
# Templates that need no variation.
FIXED = [
    "{% load_yaml as x %}{\u00a0x: 1, a: 2}{% endload %}{{ x }}",
    (
        "{% from 'map.jinja' import shared %}{% do shared.k.append(2) %}"
        "{% import 'map.jinja' as m %}{{ m.shared }} {{ m.add(3) }} {{ shared }} {{ m }}"
    ),
    (
        "{% set outer = 1 %}{% import 'lib/user.jinja' as u %}{% from 'map.jinja' import shared, seen %}"
        "{{ shared }} {{ seen }} {{ u.saw }} {{ u.at }}"
    ),
    (
        "{% set outer = 1 %}{% from 'map.jinja' import shared as a, seen with context %}"
        "{% do a.clear() %}{% from 'map.jinja' import shared with context %}{{ shared }} {{ seen }}"
    ),
    "{% set absent = 1 %}{% from 'map.jinja' import absent %}{{ absent is defined }}",
    (
        "{% set outer = 1 %}{% include 'part.txt' %}{% include 'part.txt' without context %}"
        "{% include ['no', 'part.txt'] %}{% include 'no' ignore missing %}{{ inner is defined }}"
    ),
    "{% macro m() %}{% include 'part.txt' %}{% endmacro %}{% set outer = 2 %}{{ m() }}",
    "{% import_yaml 'data.yaml' as a %}{% do a.clear() %}{% import_yaml 'data.yaml' as b %}{{ b }}",
    "{% import_json 'data.json' as j %}{% import_text 'part.txt' as t %}{{ j }}{{ t }}",
    "{% set todo = [3] %}{% for x in todo %}{{ x }}{% do todo.append(x - 1) if x %}{% endfor %}",
    "{% for x in [1] %}{% with %}{% break %}{% endwith %}{% endfor %}",
    "{% for x in [1] %}{{ loop.cycle() }}{% endfor %}",
    "{% block a %}x{% endblock a %}{{ self.a() }}{% print 1 %}{% profile as 'p' %}y{% endprofile %}",
    "a\r\n{{ 'b\r\nc' }}\rd\r\n",
    "no tags\r\n",
    "\ufeff{{ 1 }}",
    " a \n {%- if true -%} \n b {{- ' c ' -}} {#- d -#} {%+ endif -%}\n",
    "{% raw -%} {{ a }} {% b %} {%- endraw %}{{ '}}' ~ '%}' }}{{ {'a': {'b': 1}} }}",
    "{{ 'a\\\nb' }} {{\u00a01 }} {{ [[1, 2]].0.1 }} {{ 1.e }}",
    "{{ 'a\\\nb' }} {{\u00a01 }} {{ [[1, 2]].0.1 }} {{ dict(true=1, not=2) }}",
    "{{ 0644 }}",
    "{{ 'abc'[2.0] }}",
    "{{ [[1, 2] | slice(2, [0]) | list, pillar.name] | yaml }}",
    "{{ '\\N{DIGIT ONE}' }}",
    "{{ 'http://a.org' | urlize }}",
    "{{ '::1' | is_ip('loopback') }}",
    "{{ '&copy; &amp;' | striptags }}",
    "{{ raise('stop') }}",
]
HOLE = re.compile(r"«(.*?)»|<(\w\w+)>")
# The chances that a hole gets another kind, and that an operand loses its parentheses.
SLIP = 0.03
BARE = 0.1


def rules_of(kind: str) -> list[str]:
    return [line.strip() for line in RULES.get(kind, "").strip().splitlines()]


def leaves_of(kind: str) -> list[str]:
    leaves = LEAVES.get(kind, [])
    return leaves.split() if isinstance(leaves, str) else list(leaves)


class Generator:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance

    def template(self) -> str:
        depth = self.chance.choice([1, 1, 2, 2, 3])
        if self.chance.random() < 0.15:
            return self.expression("TEMPLATE", depth)
        return "{{ " + self.expression("any", depth) + " }}"

    def each_rule(self) -> list[str]:
        """Every rule and every name once, so that even a short run leaves none out."""
        rules = [rule for kind in RULES if kind.islower() for rule in rules_of(kind)]
        rules += [f"<text> | {name}" for name in leaves_of("TEXT_FILTER") + leaves_of("SERIALIZER")]
        rules += [f"<any> is {name}" for name in leaves_of("ANY_TEST")]
        rules += [f"1 is {name} 2" for name in leaves_of("ORDER_TEST")]
        rules += [f"[1, 2] | select('{name}', 2) | list" for name in leaves_of("ORDER")]
        rules += [f"[1, 2] | {name}([2, 3])" for name in leaves_of("COMBINE")]
        templates = ["{{ " + rule + " }}" for rule in rules] + rules_of("TEMPLATE")
        return [self.fill(template, 0) for template in templates]

    def expression(self, kind: str, depth: int) -> str:
        while kind in UNIONS:
            kind = self.chance.choice(UNIONS[kind].split())
        rules, leaves = rules_of(kind), leaves_of(kind)
        if leaves and (depth <= 0 or not rules):
            return self.chance.choice(leaves)
        return self.fill(self.chance.choice(rules), depth - 1)

    def fill(self, rule: str, depth: int) -> str:
        def one(hole: re.Match[str]) -> str:
            optional, kind = hole.groups()
            if optional:
                return self.fill(self.arguments(optional), 0)
            if kind.isupper():
                return self.expression(kind, 1)
            if self.chance.random() < SLIP:
                kind = self.chance.choice(["any", "any", "any", "undefined"])
            code = self.expression(kind, self.chance.randint(0, max(depth, 0)))
            is_bare = " " not in code or self.chance.random() < BARE
            return code if is_bare else f"({code})"

        return HOLE.sub(one, rule)

    def arguments(self, optional: str) -> str:
        parameters = optional.split("; ")
        count = self.chance.randint(0, len(parameters))
        positional = [parameter.split("=", 1)[1] for parameter in parameters[:count]]
        named = [parameter for parameter in parameters[count:] if self.chance.random() < 0.5]
        return ", ".join(positional + named)
