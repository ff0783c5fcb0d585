base:
  '*':
    - forms
  'web* and G@os_family:Debian':
    - requisites
  'os_family:RedHat':
    - match: grain
    - requisites.prereq
  'web\d':
    - match: pcre
    - jinja.*
  'web1,web2':
    - match: list
    - changes
  'role:w*':
    - match: pillar
    - plain
  'db*':
    - missing
