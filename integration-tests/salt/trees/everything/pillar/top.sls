base:
  '*':
    - common
  'web*':
    - order: 1
    - web
  'G@os_family:RedHat':
    - ignore_missing: true
    - absent
