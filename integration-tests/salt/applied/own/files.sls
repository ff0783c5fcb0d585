/opt/app/etc:
  file.directory: [makedirs: true, mode: 2750, group: adm]
/opt/app/etc/app.conf:
  file.managed:
    - source: [salt://nothing, salt://app.conf]
    - template: jinja
    - defaults: {port: 1, weight: 2}
    - context: {port: {{ pillar.app.port }}}
    - check_cmd: grep server
/opt/deep/er/motd:
  file.managed: [contents_pillar: motd, makedirs: true, mode: 0640, user: daemon]
/opt/empty: file.managed
/opt/www:
  file.recurse: [source: salt://site, template: jinja, exclude_pat: '*.tmp', file_mode: 640, dir_mode: 750, user: daemon]
/opt/links/www:
  file.symlink: [target: /opt/www, makedirs: true]
/opt/copy:
  file.copy: [source: /opt/www, user: bin]
/opt/moved:
  file.rename: [source: /etc/issue.net]
/etc/issue: file.absent
/etc/passwd: file.exists
/etc/nothing: file.missing
/opt/app.yaml:
  file.serialize: [dataset_pillar: app]
/opt/app.json:
  file.serialize: [dataset_pillar: app, serializer: json]

/opt/edited:
  file.managed:
    - contents: [a = 1, b = 2, '  c = 3', '#d = 4', e = 5]
    - replace: false
replace:
  file.replace: [name: /opt/edited, pattern: '^(a) = 1$', repl: '\1 = one', backup: false]
add:
  file.replace: [name: /opt/edited, pattern: '^f = .*', repl: f = 6, append_if_not_found: true, backup: .old]
comment:
  file.comment: [name: /opt/edited, regex: ^b =]
uncomment:
  file.uncomment: [name: /opt/edited, regex: ^d =]
line:
  file.line: [name: /opt/edited, mode: replace, match: c =, content: c = three]
ensure:
  file.line: [name: /opt/edited, mode: ensure, after: ^e =, content: ee = 55]
append:
  file.append: [name: /opt/edited, text: [e   =  5, g = 7]]
block:
  file.blockreplace: [name: /opt/edited, content: "h = 8\ni = 9", append_if_not_found: true, backup: false]

pack:
  cmd.run: [name: tar --sort=name --mtime=@0 -czf /tmp/www.tar.gz www, cwd: /opt, creates: /tmp/www.tar.gz]
/opt/unpacked:
  archive.extracted: [source: /tmp/www.tar.gz]
