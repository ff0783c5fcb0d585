{% set target = {'a': {'b': [1]}} %}
{% do salt['defaults.merge'](target, {'a': {'b': [2], 'c': 3}}, merge_lists=True) %}
{% do salt.log.debug('merged') %}
functions:
  test.nop:
    - merged: {{ [target, salt.slsutil.merge(target, {'a': {'d': 4}}), salt.slsutil.merge(target.copy(), {'a': 5}, strategy='overwrite')] | json }}
    - looked_up: {{ [salt['pillar.get']('app:hosts:0', 'none'), salt['pillar.get']('app', {'x': 1}, merge=True), salt['pillar.get']('ports:80'), salt['config.get']('os_family'), salt['config.get']('role', 'none'), salt['grains.get']('no:such', 1), opts.id] | json }}
    - serialized: {{ [salt['slsutil.serialize']('yaml', {'a': {'b': [1]}}), salt['slsutil.serialize']('json', {'b': 1, 'a': 2})] | json }}
    - matched: {{ [salt['match.glob']('web*'), salt['match.grain']('os_family:Debian'), salt['match.compound']('web1 and not db*')] | json }}
    - rendered: {{ salt['slsutil.renderer'](string='a: {' ~ '{ n }}', n=2) | json }}
    - computed: {{ [salt['file.join']('/a', 'b', '/c', 'd'), salt['network.calc_net']('10.1.2.3', '255.255.0.0'), salt['network.ip_in_subnet']('10.1.2.3', '10.0.0.0/8'), 'forms' in salt['cp.list_states']()] | json }}
    - asked: {{ [salt['status.time']('%%'), salt['alternatives.show_current']('no-such'), salt['file.readdir']('/etc')[:2], grains.pythonversion[0], salt['mine.get']('*', 'x')] | json }}
    {% if grains.os_family == 'Debian' %}
    - versions: {{ [salt['pkg.version_cmp']('1.10', '1.9'), salt['pkg.version_cmp']('1~a', '1'), salt['pkg.version_cmp']('', '1')] | json }}
    {% endif %}
    - of_the_host: {{ [salt['cmd.run']('echo a | b'), salt['cmd.shell']('echo a | tr a b'), salt['cmd.retcode']('false'), salt['file.dirname']('/a/b'), salt['file.file_exists']('/no/such'), salt['file.contains_regex']('/etc/passwd', '^root:.*sh$'), salt['file.contains_regex']('/etc/passwd', '^oot')] | json }}
