#!/bin/bash
# pkg.* with apt, and the worker in which it runs.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

start_fleet
write_chatty_daemon
for version in 1.0 1.5 2.0; do make_deb tool $version; done
make_deb tool-extra 1:3.0-1 '' 'Depends: tool'
make_deb broken 1.0 'echo it went wrong >&2; exit 1' 'Depends: tool'
make_deb daemon 1.0 '(chatty daemon &); echo the daemon is started'
make_deb asking 1.0 '! read -r answer && env | grep -qx DEBIAN_FRONTEND=noninteractive'
make_deb slow 1.0 'echo at work; until [ -e /run/gate ]; do sleep 0.1; done'
make_deb nested 1.0 'echo x >>/run/nested; apt-get install tool'
publish_debs

step "versions, installs and upgrades"
job pkg.refresh_db && holds '.return["copy:/repo ./ Packages"] == true'
job pkg.version tool && returns '""'
job pkg.latest_version tool tool-extra nothing && returns '{"tool": "2.0", "tool-extra": "1:3.0-1", "nothing": ""}'
job pkg.install tool version=1.0 && returns '{"tool": {"old": "", "new": "1.0"}}'
printed 'Setting up tool'
job pkg.list_upgrades && returns '{"tool": "2.0"}'
echo edited >/etc/tool.conf
job pkg.install 'pkgs=[{tool: "<2"}]' && returns '{"tool": {"old": "1.0", "new": "1.5"}}'
job pkg.upgrade && returns '{"tool": {"old": "1.5", "new": "2.0"}}'
equal "$(</etc/tool.conf)" edited
job pkg.latest_version tool refresh=False && returns '""'
job pkg.install tool && returns '{}'
job pkg.install tool reinstall=True && returns '{"tool": {"old": "2.0", "new": "2.0"}}'
install -D /repo/tool_2.0_all.deb /srv/salt/tool.deb
job pkg.install 'sources=[{tool: /repo/tool_1.0_all.deb}]'
job pkg.install 'sources=[{tool: salt://tool.deb}]' && returns '{"tool": {"old": "1.0", "new": "2.0"}}'
job pkg.install 'sources=[{tool: /repo/tool_1.0_all.deb}]' && returns '{"tool": {"old": "2.0", "new": "1.0"}}'
job pkg.install tool-extra,asking && holds '.return | keys == ["asking", "tool-extra"]'
job pkg.version 'tool*' && returns '{"tool": "1.0", "tool-extra": "1:3.0-1"}'
job pkg.list_pkgs versions_as_list=True && holds '.return.tool == ["1.0"] and (.return | length) > 50'

step "bad arguments start nothing"
job pkg.install && ended rejected 'Name a package'
job pkg.install tool- && ended rejected 'not the name of a package'
job pkg.install tool refersh=True && ended rejected 'did you mean'
job pkg.install 'sources=[{a: ftp://a/a.deb}]' && ended rejected 'salt:// or absolute'
job pkg.version && ended rejected 'needs the argument'
job system.reboot soon && ended rejected at_time

step "holds"
job pkg.hold tool
returns '{"tool": {"name": "tool", "changes": {"old": "install", "new": "hold"}, "result": true, "comment": "Package tool is now being held."}}'
job pkg.hold tool && holds '.return.tool.changes == {}'
job pkg.upgrade && returns '{}'
job pkg.install tool && ended failed update_holds
job pkg.install tool version=1.0 && returns '{}'
job pkg.install tool version='1.5*' update_holds=True && returns '{"tool": {"old": "1.0", "new": "1.5"}}'
equal "$(apt-mark showhold)" tool
job pkg.unhold tool && holds '.return.tool.changes == {"old": "hold", "new": "install"}'
job pkg.hold nothing && ended failed 'not installed'

step "removals"
job pkg.remove nothing && returns '{}'
job pkg.remove tool-extra version=9 && returns '{}'
job pkg.version "dpkg:$(dpkg --print-architecture)" && holds '.return != ""'
job pkg.remove 'tool-*:all' version='1:3*' && returns '{"tool-extra": {"old": "1:3.0-1", "new": ""}}'
job pkg.list_pkgs removed=True && returns '{"tool-extra": "1:3.0-1"}'
job pkg.purge tool,tool-extra
returns '{"removed": {"tool-extra": {"old": "1:3.0-1", "new": ""}}, "installed": {"tool": {"old": "1.5", "new": ""}}}'
not test -e /etc/tool.conf

step "failures say why, and what has changed"
job pkg.install too. && ended failed 'Unable to locate package'
job pkg.install tool version='>9' && ended failed 'Available: 2.0, 1.5, 1.0'
job pkg.install broken && ended failed 'it went wrong'
holds '.return == {"tool": {"old": "", "new": "2.0"}}'
job pkg.purge broken && holds '.return.installed == {"broken": {"old": "1.0", "new": ""}}'
job pkg.install nested && ended failed 'apt-get exited'
equal "$(</run/nested)" x
job pkg.purge nested
echo 'deb [trusted=yes] http://localhost:9/ ./' >/etc/apt/sources.list.d/gone.list
echo 'Acquire::Retries 0;' >/etc/apt/apt.conf.d/no-retries
job pkg.refresh_db failhard=True && ended failed localhost:9
rm /etc/apt/sources.list.d/gone.list

step "a daemon that a package starts holds nothing up, and leaves nothing behind"
job pkg.install daemon && returns '{"daemon": {"old": "", "new": "1.0"}}'
eventually test -e /run/daemon.beats
grows /run/daemon.beats
kill "$(</run/daemon.pid)"
eventually not pgrep '^brine-(supervise|worker|drainer)'
eventually has_no_zombie

step "a bounded wait for the lock"
apt-get -y install slow >/test/other.log 2>&1 &
eventually grep 'at work' /test/other.log
job pkg.install tool-extra lock_timeout=1 && ended failed 'apt-get -y install slow'
submit pkg.install tool-extra
eventually has_printed 'Waiting for the package lock' --stderr
brine jobs cancel "$jid" >/dev/null
attach && ended cancelled root
submit pkg.install tool-extra
eventually has_printed 'Waiting for the package lock' --stderr
touch /run/gate
attach && returns '{"tool-extra": {"old": "", "new": "1:3.0-1"}}'
wait $!

step "two runs at once each report their own changes"
rm /run/gate
submit pkg.install slow reinstall=True
eventually has_printed 'at work'
first=$jid
submit pkg.remove tool-extra
eventually has_printed 'another run' --stderr
touch /run/gate
attach && holds '.return | keys == ["tool-extra"]'
jid=$first attach && holds '.return | keys == ["slow"]'

step "a stop lets a package manager that is at work finish, and says what it did"
rm /run/gate
job pkg.hold slow
submit pkg.install slow reinstall=True
eventually has_printed 'at work'
brine jobs cancel "$jid" >/dev/null
eventually has_printed 'gets up to 10 minutes' --stderr
sleep 12 # The fault: longer than a supervisor and its minion wait for any other command.
run=$(brine jobs show --out=jsonl "$jid") && holds '.status == "running"'
touch /run/gate
attach && ended cancelled 'left to finish, and succeeded'
holds '.return == {"slow": {"old": "1.0", "new": "1.0"}}'
equal "$(dpkg --audit)" ''
equal "$(apt-mark showhold)" slow

step "before it is at work, a stop is quick, and costs no hold"
echo 'DPkg::Pre-Invoke { "echo getting ready; until [ -e /run/ready ]; do sleep 0.1; done"; };' >/etc/apt/apt.conf.d/wait
submit pkg.install slow reinstall=True
eventually has_printed 'getting ready'
brine jobs cancel "$jid" >/dev/null
attach && ended cancelled 'are gone'
not pgrep apt-get
equal "$(apt-mark showhold)" slow
job pkg.unhold slow
touch /run/ready

step "a dead worker or supervisor is reported, and its command is gone"
for victim in worker supervisor; do
    rm /run/gate
    submit pkg.install slow reinstall=True
    eventually has_printed 'at work'
    kill -9 "$(pgrep -o -f "^brine-${victim/supervisor/supervise} $jid")"
    attach
    if [ $victim = worker ]; then ended killed 'worker was killed with SIGKILL'; else ended interrupted 'supervisor died'; fi
    not pgrep -f 'apt-get|slow.postinst'
    touch /run/gate
    quietly dpkg --configure -a
done

step "a stop spares what a finished command of the same run has left"
echo 'APT::Update::Post-Invoke { "env -i setsid /usr/bin/chatty left &"; };' >/etc/apt/apt.conf.d/daemon
for ending in cancel supervisor worker; do
    rm -f /run/ready /run/left.*
    submit pkg.install slow reinstall=True refresh=True
    eventually has_printed 'getting ready'
    if [ $ending = cancel ]; then brine jobs cancel "$jid" >/dev/null; else kill -9 "$(pgrep -o -f "^brine-${ending/supervisor/supervise} $jid")"; fi
    attach && holds '.status != "succeeded"'
    not pgrep -f 'apt-get|slow.postinst'
    grows /run/left.beats
    kill "$(</run/left.pid)"
    eventually not pgrep '^brine-(supervise|worker|drainer)'
done

step "a run that restarts its minion does not adopt the daemons of later runs"
old=$(</run/brine-minion.pid)
submit cmd.run 'pkill -f "^brine-respawner minion"; until brine minion -d; do sleep 0.1; done; echo again; sleep 777'
eventually has_printed again
not is_alive "$old"
job cmd.run 'env -i setsid sleep 8888 >/dev/null 2>&1 & echo $!'
daemon=$(jq -r .return <<<"$run")
brine jobs cancel "$jid" >/dev/null
attach && ended cancelled 'are gone'
is_alive "$daemon"

step "a host with no init is not said to reboot"
job system.reboot && ended failed 'no init system'
