filters:
  test.nop:
    - yaml: {{ {'b': ['x: y', 'no', 1, none], 'a': "it's", 5: 'two\nlines'} | yaml }}
    - block: {{ {'b': [1, {'c': 'd'}], 'a': {}} | yaml(False) | yaml_dquote }}
    - json: {{ [{'b': 1, 'a': '<é>'} | json, {'b': [1]} | json(indent=2), {'b': 1, 'a': '<é>'} | tojson] | json }}
    - quoted: [{{ 'a"b' | yaml_dquote }}, {{ "a'b" | yaml_squote }}, {{ none | yaml_encode }}, {{ "a b'c" | quote | json }}]
    - regex: {{ ['ab12' | regex_search('([a-z])(\d)'), 'ab' | regex_match('b'), 'a.b' | regex_replace('(\w)\.', '\\1-'), 'a.b' | regex_escape] | json }}
    - sets: {{ [[1, 2, 2] | unique, [1, 2] | union([3]), [1, 2] | intersect([2]), [1, 2] | difference([2]), [1, 2] | symmetric_difference([2, 3])] | json }}
    - hashes: {{ ['a' | md5, 'a' | sha256, 'a' | sha512, 'a' | base64_encode, 'YQ==' | base64_decode] | json }}
    - others: {{ ['Yes' | to_bool, 'a' | is_list, {'a': [{'b': 1}]} | traverse('a:b'), 'a: 1' | load_yaml, '[1]' | load_json, 'a' | sequence, {} | set_dict_key_value('a:b', 1)] | json }}
