{% set outer = 'outer' %}
{% import_yaml './defaults.yaml' as defaults %}

{% from 'lib/map.jinja' import here, call_with, table %}
{% from 'lib/map.jinja' import here as importers with context %}
{% import_json tpldir ~ '/data.json' as data %}
{% import_text 'jinja/note.txt' as note %}
{% load_yaml as loaded %}
list: [{% include 'jinja/part.jinja' %}]
{% endload %}
imports:
  test.nop:
    - places: {{ [here, importers, sls, slspath, tpldir, tplfile, saltenv] | json }}
    - files: {{ [defaults, data, note, loaded, leaked is defined] | json }}
    - macro: {{ call_with(1, 2, 3, key='value') | yaml_encode }}
    - table: {{ table | yaml }}
