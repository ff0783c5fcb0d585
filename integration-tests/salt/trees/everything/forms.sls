short: test.nop
no-arguments:
  test.nop: []
old-form:
  pkg.installed: []
  file:
    - managed
    - name: /etc/old
    - mode: 0644
several:
  test.nop:
    - names:
      - b
      - a:
        - extra: yes
      - b
last:
  test.nop:
    - order: last
first:
  test.nop:
    - order: first
near-the-end:
  test.nop:
    - order: -1
numbered:
  test.nop:
    - order: 5
    - base: &base {x: 1, y: off, at: 12:30, empty: ~}
    - merged:
        <<: *base
        y: "on"
    - text: |
        two
        lines
    - folded: >-
        one
        line
    - brackets: [a,
      b]
