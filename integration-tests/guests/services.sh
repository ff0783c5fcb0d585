#!/bin/bash
# The services under a real init system. The guest boots three times.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

has_systemd() { [ -d /run/systemd/system ]; }
pid_of() { pgrep -f "^/usr/(local/)?bin/brine $1"; }
has_new_pid() { [ "$(pid_of "$1")" != "$2" ] && pid_of "$1"; }
control() { if has_systemd; then quietly systemctl "$1" "brine-$2"; else quietly service "brine-$2" "$1"; fi; }
# Hosts without cgroups of version 2 have only the supervisor.
has_cgroups() { has_systemd && not grep legacy_systemd_cgroup /proc/cmdline; }

without_packages() {
    step "from the tarball: brine service install, and bootstrap"
    tar -xzf packages/*.tar.gz
    exits 0 'brine-master is running' brine-*/bin/brine service install master
    equal "$(ps -o user= -p "$(pid_of master)")" brine
    exits 78 '--master HOST' brine service install minion
    start_sshd 127.0.0.1
    exits 0 'linked as guest' brine bootstrap -o StrictHostKeyChecking=accept-new localhost
    job cmd.run 'echo hi' && returns '"hi"'
    install -d /srv/pillar
    echo "base: {'*': [own]}" >/srv/pillar/top.sls
    echo 'kernel: {{ grains.kernel }}' >/srv/pillar/own.sls
    job pillar.get kernel unmask=True && returns '"Linux"'

    step "a second install changes nothing, and an uninstall keeps the data unless told otherwise"
    local minion
    minion=$(pid_of minion)
    quietly brine service install minion
    equal "$(pid_of minion)" "$minion"
    quietly brine service uninstall minion
    not pid_of minion
    equal "$(find /etc -name '*brine-minion*')" ''
    quietly brine service install minion
    eventually is_up
    quietly brine service uninstall minion --purge
    equal "$(find /etc /var/lib/brine/ -name '*brine-minion*' -o -path '*/brine/minion*')" ''
}

install_packages() {
    step "from the debs, which take over any master that is there"
    quietly dpkg -i packages/*-1_*.deb
    equal "$(readlink "/proc/$(pid_of master)/exe")" /usr/bin/brine
    rm -f /usr/local/bin/brine
    hash -r
    eventually brine key -y -D
    not pid_of minion
    not command -v salt
    brine key token 2>/dev/null | quietly brine service install minion --master localhost --token -
    eventually is_up
    equal "$(/usr/lib/brine/salt/salt -t 100 '*' test.ping)" $'guest:\n    True'
    equal "$(ps -o user= -p "$(pid_of master)")" brine
    not setpriv --reuid=brine --regid=brine --clear-groups mv /run/brine/spool /run/brine/other
    test -s /usr/share/man/man1/brine-bootstrap.1.gz

    write_chatty_daemon
    make_deb couch 1.0 '(chatty couch &)'
    cp packages/*-2_*.deb /repo
    publish_debs
}

daemon_of_a_package() {
    step "a package whose daemon keeps stdout and stderr"
    job pkg.install couch refresh=True && returns '{"couch": {"old": "", "new": "1.0"}}'
    eventually test -e /run/couch.beats
    eventually has_no_zombie

    step "a stop of the minion neither waits for runs and daemons nor harms them"
    submit cmd.run 'echo a; until [ -e /run/gate ]; do sleep 0.2; done; echo b'
    eventually has_printed a
    control stop minion
    not pid_of minion
    # It was not killed.
    if has_systemd; then equal "$(systemctl show -P Result brine-minion)" success; else tail -1 /var/log/brine/minion.log | grep -q stopped; fi
    grows /run/couch.beats
    control start minion
    touch /run/gate
    attach && returns '"a\nb"'
    grows /run/couch.beats
}

restarts() {
    step "a job restarts its own minion"
    local old role
    old=$(pid_of minion)
    job service.restart brine-minion && returns true
    has_new_pid minion "$old" >/dev/null

    step "a job upgrades its own minion, and the master, and their config stays"
    old=$(pid_of minion)
    echo 'job_env: {EDITED: "yes"}' >>/etc/brine/minion
    job pkg.install brine-minion
    holds '.status == "succeeded" and (.return["brine-minion"].new | endswith("-2"))'
    has_new_pid minion "$old" >/dev/null
    equal "$(readlink "/proc/$(pid_of minion)/exe")" /usr/bin/brine
    job cmd.run 'printenv EDITED' && returns '"yes"'

    step "a service that crashes comes back"
    for role in minion master; do
        old=$(pid_of $role)
        kill -9 "$old"
        eventually has_new_pid $role "$old"
        eventually is_up
    done
    grows /run/couch.beats
    kill "$(</run/couch.pid)"
    eventually not pgrep '^brine-(supervise|worker|drainer)'
}

trees() {
    step "a timeout kills a tree that has forked twice"
    job cmd.run '(env -i setsid sh -c "trap \"\" TERM; sleep 7777" &); echo a; sleep 7777' timeout=3
    ended timed_out 'are gone'
    not pgrep -f 'sleep 7777'
    has_cgroups || return 0

    step "each run has a cgroup, which finds what has shed every other trace"
    submit cmd.run '(env -i setsid sleep 7777 >/dev/null 2>&1 &); cat /proc/self/cgroup; sleep 7777'
    eventually has_printed "/brine-minion.service/run-$jid"
    kill -9 "$(pgrep -f "^brine-supervise $jid")"
    attach && ended interrupted 'are gone'
    not pgrep -f 'sleep 7777'
    equal "$(find /sys/fs/cgroup -name 'run-[0-9]*')" ''
}

logs_and_watchdog() {
    if has_systemd; then
        step "the journal has priorities, and the watchdog restarts a minion that hangs"
        journalctl -u brine-minion -p warning -o cat | grep '^ *WARN .*link' >/dev/null
        local old role
        for role in master minion; do
            mkdir -p /run/systemd/system/brine-$role.service.d
            printf '[Service]\nWatchdogSec=6\nTimeoutAbortSec=1\n' >/run/systemd/system/brine-$role.service.d/test.conf
        done
        systemctl daemon-reload
        systemctl restart brine-master brine-minion
        old=$(pid_of minion)
        kill -STOP "$old"
        eventually has_new_pid minion "$old"
        equal "$(systemctl show -P NRestarts brine-master)" 0
        rm -r /run/systemd/system/brine-*.d
        systemctl daemon-reload
        systemctl restart brine-master brine-minion
    else
        step "logrotate turns the logs"
        logrotate --force /etc/logrotate.d/brine-master /etc/logrotate.d/brine-minion
        job cmd.run true
        grep -q 'new job' /var/log/brine/master.log
        grep -q 'starting a run' /var/log/brine/minion.log
    fi
    eventually is_up
}

service_functions() {
    step "service.*"
    if has_systemd; then
        printf '[Service]\nExecStart=chatty thing\nExecReload=touch /run/thing.reloaded\nStandardOutput=null\n[Install]\nWantedBy=multi-user.target\n' \
            >/etc/systemd/system/thing.service
    else
        write_init_script thing
    fi
    check_service_functions thing
    step "the states of service"
    check_service_states thing
}

states_of_the_report() {
    step "states install a package whose daemon holds stderr, and restart their own minion"
    write_init_script sofa
    make_deb sofa 1.0 'mv /test/sofa /etc/init.d/; /etc/init.d/sofa start'
    mv /etc/init.d/sofa /test/
    publish_debs
    # Under systemd the script's start finds the daemon of the package, and takes it as its own.
    apply 'sofa: {pkg.installed: [], service.running: [require: [pkg: sofa]]}'
    holds '.status == "succeeded" and .return["pkg_|-sofa_|-sofa_|-installed"].changes.sofa.new == "1.0"'
    grows /run/sofa.beats
    /etc/init.d/sofa stop >/dev/null

    local old
    old=$(pid_of minion)
    echo fetched >/srv/salt/last
    apply 'conf: {file.managed: [name: /etc/brine/minion.d/own.conf, contents: "log_level: info"]}
brine-minion: {service.running: [watch: [conf]]}
/test/last: {file.managed: [source: salt://last]}' && states changed changed changed
    has_new_pid minion "$old" >/dev/null
    equal "$(</test/last)" fetched
    rm /etc/brine/minion.d/own.conf
}

if grep -qw short_test /proc/cmdline; then
    install_packages
    daemon_of_a_package
    exit
fi
case $GUEST_BOOT in
1)
    without_packages
    install_packages
    daemon_of_a_package
    restarts
    trees
    logs_and_watchdog
    service_functions
    states_of_the_report

    step "system.reboot in mid-run, with a master that will not start at boot"
    submit cmd.run 'echo x >>/test/starts; echo a; sleep 7777'
    eventually has_printed a
    echo "$jid" >open
    job service.disable brine-master && returns true
    submit system.reboot
    echo "$jid" >reboot
    exec sleep 300
    ;;
2)
    step "the minion starts before its master, and links later"
    eventually pid_of minion
    not pid_of master
    # The outcome of the reboot has been stored, so only the other run has a spool.
    equal "$(find /var/lib/brine/minion/spool -name '[0-9]*' -printf %f)" "$(<open)"
    quietly brine service install master
    jid=$(<reboot) attach && returns '""'
    jid=$(<open) attach && ended interrupted rebooted
    equal "$(<starts)" x

    step "a power cut in mid-run"
    submit cmd.run 'echo a; sleep 7777'
    eventually has_printed a
    echo "$jid" >open
    sync
    echo b >/proc/sysrq-trigger
    ;;
3)
    eventually is_up
    jid=$(<open) attach && ended interrupted rebooted

    step "a removal keeps the data, and a purge leaves nothing"
    quietly dpkg --remove brine-minion brine-master
    not pgrep brine
    test -e /var/lib/brine/minion/pki/minion.key
    quietly dpkg --purge brine-minion brine-master brine
    equal "$(find /etc /var/lib /var/log -name '*brine*')" ''
    ;;
*) fail "the guest has booted too often" ;;
esac
