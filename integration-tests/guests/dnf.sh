#!/bin/bash
# pkg.* with dnf, and Brine's own rpms.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

start_fleet
write_chatty_daemon
rm /etc/os-release
printf 'ID=fedora\nVERSION_ID=38\n' >/etc/os-release
mkdir -p /repo /etc/yum.repos.d /etc/dnf/vars /etc/dnf/plugins
echo 38 >/etc/dnf/vars/releasever
printf '[local]\nname=local\nbaseurl=file:///repo\ngpgcheck=0\n' >/etc/yum.repos.d/local.repo
printf '[main]\nenabled=1\nlocklist=/etc/dnf/plugins/versionlock.list\n' >/etc/dnf/plugins/versionlock.conf
touch /etc/dnf/plugins/versionlock.list
# Debian turns on a plugin that copies every package into a repository of its own.
printf '[main]\nenabled=0\n' >/etc/dnf/plugins/local.conf

# make_rpm NAME VERSION [HEADER [POST]]
make_rpm() {
    printf 'Name: %s\nVersion: %s\nRelease: 1\nSummary: t\nLicense: MIT\nBuildArch: noarch\n%s\n%%description\nt\n%%files\n%%post\n%s\n' \
        "$1" "$2" "${3:-}" "${4:-:}" >/test/spec
    quietly rpmbuild -bb -D '_rpmdir /repo' /test/spec
}
make_rpm base 1 'Provides: /bin/sh'
for version in 1.0 1.5 2.0; do make_rpm tool $version; done
make_rpm tool-extra 3.0 $'Epoch: 1\nRequires: tool'
for version in 1 2 10; do make_rpm kernel $version; done
make_rpm stuck 1.0
make_rpm stuck 2.0 'Requires: nothing'
make_rpm daemon 1.0 '' '(/usr/bin/chatty daemon &)'
make_rpm slow 1.0 '' 'touch /run/working; until [ -e /run/gate ]; do sleep 0.1; done'
quietly createrepo_c /repo

step "versions, installs and upgrades"
job pkg.refresh_db && returns null
job pkg.install base && returns '{"base": {"old": "", "new": "1-1"}}'
job pkg.latest_version tool tool-extra nothing && returns '{"tool": "2.0-1", "tool-extra": "1:3.0-1", "nothing": ""}'
job pkg.install tool version=1.0-1 && returns '{"tool": {"old": "", "new": "1.0-1"}}'
printed 'Running transaction'
job pkg.refresh_db && returns true
job pkg.list_upgrades && returns '{"tool": "2.0-1"}'
job pkg.install 'pkgs=[{tool: "1.5*"}]' && returns '{"tool": {"old": "1.0-1", "new": "1.5-1"}}'
job pkg.upgrade && returns '{"tool": {"old": "1.5-1", "new": "2.0-1"}}'
job pkg.latest_version tool refresh=False && returns '""'
job pkg.install tool && returns '{}'
job pkg.install tool reinstall=True && returns '{"tool": {"old": "2.0-1", "new": "2.0-1"}}'
job pkg.install tool version='<2' && returns '{"tool": {"old": "2.0-1", "new": "1.5-1"}}'
job pkg.install 'sources=[{tool: /repo/noarch/tool-1.0-1.noarch.rpm}]' && returns '{"tool": {"old": "1.5-1", "new": "1.0-1"}}'
job pkg.install tool-extra && returns '{"tool-extra": {"old": "", "new": "1:3.0-1"}}'
job pkg.list_pkgs && returns '{"base": "1-1", "tool": "1.0-1", "tool-extra": "1:3.0-1"}'

step "holds"
job pkg.hold tool && holds '.return.tool.changes == {"old": "", "new": "hold"}'
job pkg.hold tool && holds '.return.tool.changes == {}'
job pkg.upgrade && returns '{}'
job pkg.unhold tool && holds '.return.tool.changes == {"old": "hold", "new": ""}'
job pkg.install tool && returns '{"tool": {"old": "1.0-1", "new": "2.0-1"}}'

step "removals and failures"
job pkg.remove nothing && returns '{}'
job pkg.purge 'tool*' && returns '{"tool": {"old": "2.0-1", "new": ""}, "tool-extra": {"old": "1:3.0-1", "new": ""}}'
job pkg.install 'pkgs=[{kernel: 1-1}, {kernel: 2-1}]' && returns '{"kernel": {"old": "", "new": "1-1,2-1"}}'
job pkg.remove kernel.noarch version=1-1 && returns '{"kernel": {"old": "1-1,2-1", "new": "2-1"}}'
job pkg.install kernel version=10-1 && returns '{"kernel": {"old": "2-1", "new": "2-1,10-1"}}'
job pkg.install kernel version=1-1 && returns '{"kernel": {"old": "2-1,10-1", "new": "1-1,2-1,10-1"}}'
job pkg.latest_version kernel show_installed=True && returns '"10-1"'
job pkg.install tool,nothing && ended failed nothing
job pkg.install tool fromrepo=nowhere && ended failed nowhere

step "a daemon that a package starts holds nothing up"
job pkg.install daemon && returns '{"daemon": {"old": "", "new": "1.0-1"}}'
eventually test -e /run/daemon.beats
grows /run/daemon.beats

step "a bounded wait for the lock"
dnf -y install slow >/test/other.log 2>&1 &
eventually test -e /run/working
job pkg.install tool lock_timeout=1 && ended failed 'lock was not free'
submit pkg.install tool
eventually has_printed lock --stderr
touch /run/gate
attach && returns '{"tool": {"old": "", "new": "2.0-1"}}'
wait $!

step "a stop lets dnf finish"
rm /run/gate /run/working
submit pkg.install slow reinstall=True
eventually test -e /run/working
eventually has_printed 'Running transaction'
brine jobs cancel "$jid" >/dev/null
eventually has_printed 'gets up to 10 minutes' --stderr
touch /run/gate
attach && ended cancelled 'left to finish, and succeeded'

step "states"
quietly rpm -e --allmatches --nodeps tool || :
converges 'pkgrepo.absent: [name: local]'
converges 'pkgrepo.managed: [name: own, humanname: Our own, baseurl: "file:///repo", gpgcheck: false]'
equal "$(xargs </etc/yum.repos.d/own.repo)" '[own] name=Our own baseurl=file:///repo gpgcheck=0 enabled=1'
converges 'pkg.installed: [name: tool, version: "1.0"]'
converges 'pkg.installed: [pkgs: [tool: "1.5-1"]]'
apply 'tool: {pkg.installed: [version: ">=1.2"]}' && states clean
converges 'pkg.latest: [name: tool]'
converges 'pkg.removed: [name: tool]'
converges 'pkg.installed: [sources: [tool: /repo/noarch/tool-1.5-1.noarch.rpm]]'

step "a hold stands, unless update_holds is set"
job pkg.hold tool
refuses 'pkg.latest: [name: tool]' update_holds
refuses 'pkg.installed: [name: tool, version: 1.0]' update_holds
converges 'pkg.installed: [name: tool, version: 1.0, update_holds: true]'
converges 'pkg.latest: [name: tool, update_holds: true]'
equal "$(dnf -q versionlock list)" 'tool-0:2.0-1.*'
cat >/usr/local/bin/dnf <<'STAND_IN'
#!/bin/sh
case $* in *install*) touch /run/downloading && until [ -e /run/downloaded ]; do sleep 0.1; done && exit 1 ;; esac
exec /usr/bin/dnf "$@"
STAND_IN
chmod +x /usr/local/bin/dnf
submit pkg.install tool version=1.0 update_holds=True
eventually test -e /run/downloading
quietly brine jobs cancel "$jid"
eventually has_printed 'gets up to 10 minutes' --stderr
touch /run/downloaded
attach && holds '.status == "cancelled"'
rm /usr/local/bin/dnf
equal "$(dnf -q versionlock list)" 'tool-0:2.0-1.*'
job pkg.unhold tool

step "an upgrade that dnf skips is a failure"
printf '[main]\nbest=False\n' >/etc/dnf/dnf.conf
converges 'pkg.installed: [name: stuck, version: 1.0]'
refuses 'pkg.latest: [name: stuck]' 'not at their latest versions: stuck'
refuses 'pkg.uptodate: []' 'not at their latest versions: stuck'

step "a stop lets dnf 5 finish, which tells of its transaction on stderr"
cat >/usr/local/bin/dnf <<'STAND_IN'
#!/bin/sh
case $* in *install*) exec >&2 ;; esac
exec /usr/bin/dnf "$@"
STAND_IN
chmod +x /usr/local/bin/dnf
rm /run/gate /run/working
submit pkg.install slow reinstall=True
eventually test -e /run/working
eventually has_printed 'Running transaction' --stderr
brine jobs cancel "$jid" >/dev/null
eventually has_printed 'gets up to 10 minutes' --stderr
touch /run/gate
attach && ended cancelled 'left to finish, and succeeded'
rm /usr/local/bin/dnf

step "yum, which knows an epoch only beside an architecture"
converges 'pkg.installed: [name: tool-extra]'
cp /usr/bin/dnf /usr/bin/real-dnf && rm /usr/bin/dnf
cat >/usr/local/bin/yum <<'STAND_IN'
#!/bin/sh
for word; do
    case $word in *:*.noarch) ;; *:*) exec echo "No Match for argument: $word" ;; esac
done
exec /usr/bin/real-dnf "$@"
STAND_IN
chmod +x /usr/local/bin/yum
converges 'pkg.removed: [name: tool-extra]'
not rpm -q tool-extra
converges "pkg.installed: [name: tool-extra, version: '1:3.0-1']"
ln -sf /bin/true /usr/local/bin/yum
refuses 'pkg.removed: [name: tool-extra]' 'still there: tool-extra'

step "Brine's rpms keep their config through an upgrade"
rm -r /etc/brine /usr/bin/brine
quietly rpm -i --nodeps packages/*-1.*.rpm
id brine >/dev/null
brine --version >/dev/null
test -L /etc/systemd/system/multi-user.target.wants/brine-minion.service
echo 'master: elsewhere' >>/etc/brine/minion
quietly rpm -U --nodeps packages/*-2.*.rpm
grep -q elsewhere /etc/brine/minion
quietly rpm -e brine-master brine-minion brine
not test -L /etc/systemd/system/multi-user.target.wants/brine-minion.service
grep -q elsewhere /etc/brine/minion.rpmsave
