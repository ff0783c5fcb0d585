#!/bin/bash
# The states that change the system.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

start_fleet
mkdir -p /srv/salt
field() { getent "$1" "$2" | cut -d: -f"$3"; }
version() { dpkg-query -Wf '${db:Status-Status} ${Version}' "$1"; }

step "repositories and their keys"
write_chatty_daemon
for version in 1.0 1.5 2.0; do make_deb tool $version; done
make_deb extra 1:3.0-1
make_deb other 1.0
make_deb broken 1.0 'exit 1' 'Depends: other'
make_deb slow 1.0 'touch /run/working; until [ -e /run/gate ]; do sleep 0.1; done'
for version in 1 2; do make_deb loose $version && mv /repo/loose_* /srv/salt/loose$version.deb; done
quietly gpg --batch --passphrase '' --quick-generate-key tests ed25519
gpg --armor --export >/srv/salt/key.asc
(cd /repo && apt-ftparchive packages . >Packages && apt-ftparchive release . | gpg --clearsign >/test/InRelease && mv /test/InRelease .)
line='deb [signed-by=/etc/apt/keyrings/t.gpg] copy:/repo ./'
converges "pkgrepo.managed: [name: '$line', file: /etc/apt/sources.list.d/t.list, key_url: salt://key.asc, aptkey: false]"
equal "$(</etc/apt/sources.list.d/t.list)" "$line"

step "packages"
converges 'pkg.installed: [name: tool, version: "1.0"]'
converges 'pkg.installed: [pkgs: [{tool: "1.5*"}, extra], hold: true]'
equal "$(version tool) $(apt-mark showhold | xargs)" 'installed 1.5 extra tool'
apply 'a: {pkg.installed: [pkgs: [{tool: ">=1.2"}, {extra: "3.0"}]]}
b: {pkg.installed: [name: tool, version: "1.0", allow_updates: true]}' && states clean clean
converges 'pkg.installed: [pkgs: [tool, extra], hold: false]'
converges 'pkg.latest: [name: tool]'
converges 'pkg.installed: [name: tool, version: "<2"]'
converges 'pkg.uptodate: [refresh: true]'
equal "$(version tool)" 'installed 2.0'
converges 'pkg.installed: [sources: [loose: salt://loose1.deb]]'
converges 'pkg.installed: [sources: [loose: salt://loose2.deb]]'
converges 'pkg.removed: [pkgs: [tool, nothing]]'
equal "$(version tool)" 'config-files 2.0'
converges 'pkg.purged: [pkgs: [tool, loose]]'
not test -e /etc/tool.conf
refuses 'pkg.installed: [name: nothing]' nothing
refuses 'pkg.installed: [name: broken]' 'exited with status'
holds '.return[].changes == {"other": {"old": "", "new": "1.0"}}'
quietly dpkg --purge broken

step "one run asks for the list of packages once, unless something changes it"
printf '#!/bin/sh\necho >>/run/lists\nexec /usr/bin/dpkg-query "$@"\n' >/usr/local/bin/dpkg-query
chmod +x /usr/local/bin/dpkg-query
apply 'a: {pkg.installed: [names: [extra, other, jq]]}
b: {cmd.run: [name: "true"]}
c: {pkg.removed: [name: tool]}' && states clean clean clean changed clean
equal "$(wc -l </run/lists)" 1
rm /usr/local/bin/dpkg-query
apply 'a: {pkg.installed: [name: other]}
b: {cmd.run: [name: dpkg --purge other]}
c: {pkg.installed: [name: other]}' && states clean changed changed

step "a cancel lets the package manager finish, and begins no further state"
echo '{slow: pkg.installed, /etc/later: file.managed}' >/srv/salt/t.sls
submit state.sls t
eventually test -e /run/working
quietly brine jobs cancel "$jid"
eventually has_printed 'gets up to 10 minutes' --stderr
touch /run/gate
attach && ended cancelled root && states changed failed && holds '[.return[].status] == [null, "not_begun"]'
not test -e /etc/later
converges "pkgrepo.absent: [name: '$line']"
not test -e /etc/apt/sources.list.d/t.list

step "services"
write_init_script thing
check_service_states thing
apply 'a: {module.run: [service.systemctl_reload: []]}' && states changed

step "groups and users"
converges 'group.present: [name: staff2, gid: 3000]'
converges 'user.present: [name: ann, uid: 3001, groups: [staff2], optional_groups: [nothing, adm], fullname: Ann, shell: /bin/sh, password: "pass:word", hash_password: true, maxdays: 90]'
equal "$(getent passwd ann) $(id -Gn ann) $(field shadow ann 5) $(stat -c %U /home/ann)" 'ann:x:3001:3001:Ann:/home/ann:/bin/sh ann adm staff2 90 ann'
hash=$(field shadow ann 2)
equal "$(perl -e 'print crypt("pass:word", $ARGV[0])' "$hash")" "$hash"
converges 'user.present: [name: ann, groups: [], workphone: 12, shell: /bin/bash, home: /home/a, persist_home: true, password_lock: true]'
equal "$(getent passwd ann) $(id -Gn ann) $(field shadow ann 2)" "ann:x:3001:3001:Ann,,12:/home/a:/bin/bash ann !$hash"
refuses 'user.present: [name: ann, uid: 3002]' allow_uid_change
refuses 'user.present: [name: bob, groups: [nothing]]' 'not present'
converges "user.present: [name: bob, gid: staff2, system: true, createhome: false, password: '$hash']"
converges 'group.present: [name: staff2, gid: 3005, addusers: [ann, bob]]'
converges 'group.present: [name: staff2, members: [bob]]'
equal "$(getent group staff2)" staff2:x:3005:bob

step "keys for SSH"
start_sshd 127.0.0.1
key=$(cut -d' ' -f2 /root/.ssh/id_ed25519.pub)
converges "ssh_auth.present: [name: '$key', user: ann, comment: one]"
converges "ssh_auth.present: [name: 'command=\"echo a b\" ssh-ed25519 $key two', user: ann]"
equal "$(stat -c '%U %a' /home/a/.ssh{,/authorized_keys} | xargs) $(</home/a/.ssh/authorized_keys)" "ann 700 ann 600 command=\"echo a b\" ssh-ed25519 $key two"
converges 'ssh_auth.absent: [source: /root/.ssh/id_ed25519.pub, user: ann]'
not test -s /home/a/.ssh/authorized_keys
ln -sf /etc/passwd /home/a/.ssh/authorized_keys
refuses "ssh_auth.present: [name: '$key', user: ann]" 'not followed'
refuses 'ssh_known_hosts.present: [name: 127.0.0.1, fingerprint: "00:11"]' fingerprints
converges "ssh_known_hosts.present: [name: 127.0.0.1, fingerprint: '$(ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub | cut -d' ' -f2)']"
quietly ssh -o BatchMode=yes 127.0.0.1 true
converges "ssh_known_hosts.present: [name: git.example, port: 2222, key: '$key', user: ann]"
quietly ssh-keygen -F '[git.example]:2222' -f /home/a/.ssh/known_hosts
converges 'ssh_known_hosts.absent: [name: 127.0.0.1]'
not ssh -o BatchMode=yes 127.0.0.1 true

step "cron"
echo '1 1 * * * foreign' | crontab -u ann -
converges 'cron.present: [name: backup --all, user: ann, identifier: b, minute: random, hour: 3]'
converges 'cron.present: [name: backup "50%", user: ann, identifier: b, minute: "*/5", comment: Nightly]'
converges 'cron.present: [name: start, user: ann, special: "@reboot", commented: true]'
converges 'cron.env_present: [name: MAILTO, value: ops, user: ann]'
equal "$(crontab -u ann -l)" '1 1 * * * foreign
# Lines below here are managed by Salt, do not edit
MAILTO=ops
# Nightly SALT_CRON_IDENTIFIER:b
*/5 * * * * backup "50%"
# SALT_CRON_IDENTIFIER:start
#DISABLED#@reboot start'
converges 'cron.absent: [name: any, user: ann, identifier: b]'
converges 'cron.env_absent: [name: MAILTO, user: ann]'
equal "$(crontab -u ann -l | wc -l)" 4
refuses 'cron.present: [name: x, minute: 99]' minute
converges 'user.absent: [name: bob]'
converges 'group.absent: [name: staff2]'
converges 'user.absent: [name: ann, purge: true]'
not test -e /home/a

step "the kernel, the clock, mounts and alternatives"
# This parameter belongs to the guest's own network namespace.
converges 'sysctl.present: [name: net.ipv4.ip_default_ttl, value: 77]'
equal "$(</proc/sys/net/ipv4/ip_default_ttl) $(tail -1 /etc/sysctl.conf)" '77 net.ipv4.ip_default_ttl = 77'
refuses 'sysctl.present: [name: net.nothing, value: 1]' 'no parameter'
converges 'timezone.system: [name: Asia/Tokyo, utc: false]'
equal "$(date +%Z) $(tail -1 /etc/adjtime)" 'JST LOCAL'
converges 'mount.mounted: [name: /mnt/a b, device: none, fstype: tmpfs, opts: size=1m, mkmnt: true]'
touch '/mnt/a b/kept'
converges 'mount.mounted: [name: /mnt/a b, device: none, fstype: tmpfs, opts: [size=2m, ro]]'
equal "$(ls '/mnt/a b') $(findmnt --fstab -no OPTIONS '/mnt/a b')" 'kept size=2m,ro'
not touch '/mnt/a b/new'
converges 'alternatives.install: [name: say, link: /usr/bin/say, path: /bin/echo, priority: 20]'
converges 'alternatives.install: [name: say, link: /usr/bin/say, path: /bin/true, priority: 10]'
equal "$(say hi)" hi
converges 'alternatives.set: [name: say, path: /bin/true]'
equal "$(say hi)" ''
