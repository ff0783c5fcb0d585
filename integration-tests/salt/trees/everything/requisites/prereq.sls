drain:
  cmd.run:
    - prereq:
      - file: deploy
deploy:
  file.managed:
    - require:
      - test: built
    - prereq_in:
      - cmd: warn
warn:
  cmd.run: []
built:
  test.nop: []
