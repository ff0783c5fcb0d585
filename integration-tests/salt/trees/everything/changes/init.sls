include:
  - ..forms
  - changes.part*
extend:
  old-form:
    file:
      - mode: '0600'
      - require: [short]
  numbered:
    test.succeed_with_changes:
      - added: 1
exclude:
  - id: no-arguments
  - sls: changes.part2
