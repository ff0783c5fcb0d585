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
make_deb plugin 1.0 '' 'Depends: tool'
for version in 3.1 3.10; do make_deb float $version && make_deb bound $version; done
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
converges 'pkg.installed: [name: plugin]'
apply 'tool: pkg.removed' test=True && holds '.return[].changes | keys == ["plugin", "tool"]'
converges 'pkg.removed: [pkgs: [tool, nothing]]'
equal "$(version tool)" 'config-files 2.0'
converges 'pkg.purged: [pkgs: [tool, loose]]'
not test -e /etc/tool.conf
refuses 'pkg.installed: [name: nothing]' nothing
refuses 'pkg.installed: [name: broken]' 'exited with status'
holds '.return[].changes == {"other": {"old": "", "new": "1.0"}}'
converges 'pkg.purged: [name: broken]'

step "a version is taken as it is written"
converges 'pkg.installed: [name: float, version: 3.10]'
equal "$(version float)" 'installed 3.10'
converges 'pkg.installed: [pkgs: [float: 3.1]]'
job state.single pkg.installed float 'pkgs=[{float: 3.10}]' && states changed
equal "$(version float)" 'installed 3.10'
from_pillar='float: {pkg.installed: [version: {{ pillar.v }}]}'
apply "$from_pillar" "pillar={v: '3.10'}" && states clean
apply "$from_pillar" 'pillar={v: 3.10}' && states failed && holds '.return[].comment | contains("quotes")'
apply "$from_pillar" "pillar={v: '3.1'}" && states changed

step "a hold stands"
converges 'pkg.installed: [name: bound, version: 3.1, hold: true]'
apply 'bound: pkg.latest' test=True && states failed
refuses 'pkg.installed: [name: bound, version: 3.10]' update_holds
refuses 'pkg.latest: [pkgs: [bound, float]]' 'stay as they are: bound.'
equal "$(version bound), $(version float)" 'installed 3.1, installed 3.10'
converges 'pkg.latest: [name: bound, update_holds: true]'
converges 'pkg.installed: [name: bound, version: 3.1, hold: true]'
equal "$(version bound) $(apt-mark showhold)" 'installed 3.1 bound'

step "a package from a URL that has no extension"
perl -MIO::Socket::INET -e '
    my $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:8080", Listen => 5, ReuseAddr => 1);
    open my $ready, ">", "/run/serving";
    my $body = `cat /srv/salt/loose1.deb`;
    while (my $peer = $server->accept) {
        while (<$peer>) { last if /^\r$/ }
        print $peer "HTTP/1.0 200 OK\r\nContent-Length: ", length $body, "\r\n\r\n", $body;
    }' &
eventually test -e /run/serving
converges "pkg.installed: [sources: [loose: 'http://127.0.0.1:8080/get?os=linux']]"
kill $!
equal "$(version loose)" 'installed 1'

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

step "only the named part of a source changes, in both forms"
in_use() { apt-get --print-uris update | sed -nE "s|^'http://a.example/dists/([^ ]*)/binary-all/.*|\1|p" | sort | xargs; }
echo 'deb http://a.example old main extra # ours' >/etc/apt/sources.list
stanza=$'Types: deb\nURIs: http://a.example\nSuites: one two\nComponents: main extra\nSigned-By: /etc/apt/keyrings/t.gpg'
echo "$stanza" >/etc/apt/sources.list.d/a.sources
apply "it: {pkgrepo.managed: [name: deb http://a.example one main]}" && states clean
converges 'pkgrepo.absent: [name: deb http://a.example old extra]'
converges 'pkgrepo.absent: [name: deb http://a.example one extra]'
converges 'pkgrepo.managed: [name: deb http://a.example two more, refresh: false]'
converges 'pkgrepo.managed: [name: deb http://a.example two main, enabled: false, refresh: false]'
equal "$(in_use)" 'old/main one/main two/extra two/more'
equal "$(</etc/apt/sources.list)" 'deb http://a.example old main # ours'

step "states that share a suite change its key together, and keep an entry for each architecture"
shared=/etc/apt/sources.list.d/shared.list
printf '%s [signed-by=/old.gpg] http://b.example s main\n' deb deb-src >$shared
suite="signed-by=/new.gpg] http://b.example s main', file: $shared, refresh: false]}"
sharing="a: {pkgrepo.managed: [name: 'deb [arch=amd64 $suite
b: {pkgrepo.managed: [name: 'deb [arch=arm64 $suite
c: {pkgrepo.managed: [name: 'deb-src [$suite"
apply "$sharing" && states changed changed clean
apply "$sharing" && states clean clean clean
equal "$(grep -c new.gpg $shared)" 3
rm $shared

step "a change that apt refuses is taken back"
refuses "pkgrepo.managed: [name: 'deb [signed-by=/other.gpg] http://a.example one new', file: /etc/apt/sources.list.d/b.list]" 'taken back'
refuses 'pkgrepo.managed: [name: deb http://a.example no-component]' 'taken back'
equal "$(in_use) $(ls /etc/apt/sources.list.d)" 'old/main one/main two/extra two/more a.sources'
rm /etc/apt/sources.list.d/a.sources
: >/etc/apt/sources.list
refuses "pkgrepo.managed: [name: 'deb copy:/nowhere ./']" 'taken back'
not test -s /etc/apt/sources.list
converges "pkgrepo.managed: [name: '$line', file: /etc/apt/sources.list.d/t.sources]"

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
apply 'it: {group.present: [name: staff2, members: [], addusers: [bob]]}' && states clean
refuses "user.present: [name: ann, fullname: 'Doe, Ann']" 'Unsupported char'

step "a home is moved or made, or the user stays as it is"
quietly useradd -m eve
mkdir /home/taken
refuses 'user.present: [name: eve, home: /home/taken, persist_home: true]' 'which exists'
equal "$(field passwd eve 6)" /home/eve
converges 'user.present: [name: eve, home: /home/new/eve, persist_home: true]'
test -e /home/new/eve/.profile
rm -r /home/new/eve
converges 'user.present: [name: eve]'
equal "$(stat -c %U /home/new/eve)" eve

step "a former primary group stays if it is named"
quietly useradd -g adm cy
converges 'user.present: [name: cy, gid: disk, groups: [adm], allow_gid_change: true]'
equal "$(id -Gn cy)" 'disk adm'
converges 'user.present: [name: cy, gid: adm, groups: [], allow_gid_change: true]'
equal "$(id -Gn cy)" adm
converges "user.present: [name: di, password: '*', password_lock: true, date: 100, maxdays: -1]"

step "a program that succeeds and does nothing is found out"
for case in 'usermod user.present: [name: cy, shell: /bin/false]' 'userdel user.absent: [name: cy]' \
    'chage user.present: [name: cy, maxdays: 5]' 'groupadd group.present: [name: new]' \
    'gpasswd group.present: [name: disk, members: [cy]]' 'crontab cron.present: [name: x]' \
    'apt-get pkg.removed: [name: float]' 'apt-get pkg.installed: [name: tool]' \
    'apt-mark pkg.installed: [name: float, hold: true]' 'update-rc.d service.enabled: [name: thing]' \
    'mount mount.mounted: [name: /srv, device: none, fstype: tmpfs, persist: false]' \
    'update-alternatives alternatives.install: [name: no, link: /usr/bin/no, path: /bin/true, priority: 1]'; do
    ln -s /bin/true "/usr/local/sbin/${case%% *}"
    refuses "${case#* }" 'succeeded, yet'
    holds '.return[].changes == {}'
    rm "/usr/local/sbin/${case%% *}"
done

step "keys for SSH"
start_sshd 127.0.0.1
key=$(cut -d' ' -f2 /root/.ssh/id_ed25519.pub)
converges "ssh_auth.present: [name: '$key', user: ann, comment: one]"
converges "ssh_auth.present: [name: 'command=\"echo a b\" ssh-ed25519 $key two', user: ann]"
equal "$(stat -c '%U %a' /home/a/.ssh{,/authorized_keys} | xargs) $(</home/a/.ssh/authorized_keys)" "ann 700 ann 600 command=\"echo a b\" ssh-ed25519 $key two"
echo "ssh-ed25519 $key unrestricted" >>/home/a/.ssh/authorized_keys
converges "ssh_auth.present: [name: 'command=\"echo a b\" ssh-ed25519 $key two', user: ann]"
not grep unrestricted /home/a/.ssh/authorized_keys
printf 'ssh-ed25519 %s\n' "$key" "${key:0:40}" >/srv/salt/keys
refuses 'ssh_auth.present: [source: salt://keys, user: eve, config: /etc/keys/%u]' 'whole: 2.'
# As in Salt, a space follows a key that has no comment.
equal "$(stat -c '%U %a' /etc/keys) $(</etc/keys/eve)" "root 755 ssh-ed25519 $key "
converges 'ssh_auth.absent: [source: /root/.ssh/id_ed25519.pub, user: ann]'
not test -s /home/a/.ssh/authorized_keys
ln -sf /etc/passwd /home/a/.ssh/authorized_keys
refuses "ssh_auth.present: [name: '$key', user: ann]" 'name the real path'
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
apply 'it: {cron.absent: [name: start, user: ann, special: "@daily"]}' && states clean
converges 'cron.absent: [name: start, user: ann, special: "@reboot"]'
printf '# SALT_CRON_IDENTIFIER:old\n#0 1 * * * old\n0 2 * * * by-hand\n' | crontab -u eve -
apply 'it: {cron.absent: [name: old, user: eve]}' && states clean

step "cron keeps other bytes, draws from a range once, and follows a job that gets an identifier"
cron_jobs() { grep -a '^[0-9*]' /var/spool/cron/crontabs/root | LC_ALL=C sed 's/\o351/E/; s/\r/R/' | paste -sd'|'; }
printf '0 1 * * * /srv/caf\351/run\r\n0 2 * * * b\r\n' | crontab -
converges "cron.present: [name: ls, minute: 10:11, hour: '3:3']"
[[ $(cron_jobs) == '0 1 * * * /srv/cafE/runR|0 2 * * * bR|1'[01]' 3 * * * ls' ]]
converges 'cron.present: [name: ls, minute: 5, identifier: mine]'
equal "$(cron_jobs)" '0 1 * * * /srv/cafE/runR|0 2 * * * bR|5 * * * * ls'
converges 'cron.present: [name: ls, minute: 5]'
both='a: {cron.present: [name: ls, minute: 5]}
b: {cron.present: [name: ls, minute: 6, identifier: second]}'
apply "$both" && states clean changed
apply "$both" && states clean clean
equal "$(cron_jobs)" '0 1 * * * /srv/cafE/runR|0 2 * * * bR|5 * * * * ls|6 * * * * ls'
converges 'user.absent: [name: bob]'
converges 'group.absent: [name: staff2]'
converges 'user.absent: [name: ann, purge: true]'
not test -e /home/a

step "the names of the host follow the resolver"
echo '127.0.0.1 guest.lab.example guest localhost' >/etc/hosts
equal "$(brine call --local --out=json grains.item fqdn host domain | jq -r '.local | [.fqdn, .host, .domain] | join(" ")')" 'guest.lab.example guest lab.example'

step "the kernel, the clock, mounts and alternatives"
# This parameter belongs to the guest's own network namespace.
converges 'sysctl.present: [name: net.ipv4.ip_default_ttl, value: 77]'
equal "$(</proc/sys/net/ipv4/ip_default_ttl) $(tail -1 /etc/sysctl.conf)" '77 net.ipv4.ip_default_ttl = 77'
converges "sysctl.present: [name: net.ipv4.ip_default_ttl, value: '0x40']"
refuses 'sysctl.present: [name: net.nothing, value: 1]' 'no parameter'
converges 'timezone.system: [name: Asia/Tokyo, utc: false]'
equal "$(date +%Z) $(tail -1 /etc/adjtime)" 'JST LOCAL'
converges 'mount.mounted: [name: /mnt/a b, device: none, fstype: tmpfs, opts: size=1m, mkmnt: true]'
touch '/mnt/a b/kept'
converges 'mount.mounted: [name: /mnt/a b, device: none, fstype: tmpfs, opts: [size=2m, ro]]'
equal "$(ls '/mnt/a b') $(findmnt --fstab -no OPTIONS '/mnt/a b')" 'kept size=2m,ro'
not touch '/mnt/a b/new'
# Like the real helper, it cannot remount with other options.
cat >/sbin/mount.nfs <<'STAND_IN'
#!/bin/sh
case $* in *remount* | *bad*) exit 32 ;; esac
mount -t tmpfs "$1" "$2" && echo "$*" >"$2/options"
STAND_IN
chmod +x /sbin/mount.nfs
share='mount.mounted: [name: /mnt/share, device: "server:/export", fstype: nfs, mkmnt: true, opts:'
converges "$share rsize=1024]"
converges "$share rsize=2048]"
grep -q rsize=2048 /mnt/share/options
touch /mnt/share/kept
converges "$share [rsize=2048, _netdev]]"
test -e /mnt/share/kept
refuses "$share bad]" 'old options again'
grep -q rsize=2048 /mnt/share/options
equal "$(findmnt --fstab -no OPTIONS /mnt/share)" rsize=2048,_netdev
refuses 'mount.mounted: [name: /mnt/gone, device: /dev/gone, fstype: ext4, opts: nofail, mkmnt: true]' 'nothing is mounted'
converges 'alternatives.install: [name: say, link: /usr/bin/say, path: /bin/echo, priority: 20]'
converges 'alternatives.install: [name: say, link: /usr/bin/say, path: /bin/true, priority: 10]'
equal "$(say hi)" hi
converges 'alternatives.set: [name: say, path: /bin/true]'
equal "$(say hi)" ''
