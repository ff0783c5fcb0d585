#!/bin/bash
# service.* with init scripts, and with a stand-in for Upstart's initctl.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

start_fleet
write_chatty_daemon

step "an init script whose daemon keeps its output"
write_init_script legacy
check_service_functions legacy
job service.status legacy sig='brine minion' && returns true
# Only Brine's own processes have this text, once the CLI has gone.
kill -STOP "$(</run/brine-minion.pid)"
submit service.status legacy sig=":$target"
kill -CONT "$(</run/brine-minion.pid)"
attach && returns false
job service.start ../../bin/sh && ended rejected 'one service'
eventually not pgrep '^brine-(supervise|worker|drainer)'

step "a job of Upstart"
# Its words and exit codes are those of Upstart 1.13.2.
cat >/sbin/initctl <<'STAND_IN'
#!/bin/sh
refuse() {
    echo "initctl: $*" >&2
    exit 1
}
case $1 in
version) exec echo 'init (upstart 1.13.2)' ;;
reload-configuration) exit 0 ;;
esac
[ -e "/etc/init/$2.conf" ] || refuse "Unknown job: $2"
pid=$(cat "/run/$2.pid" 2>/dev/null)
case $1 in
status) if [ -n "$pid" ]; then echo "$2 start/running, process $pid"; else echo "$2 stop/waiting"; fi ;;
start)
    [ -z "$pid" ] || refuse "Job is already running: $2"
    setsid chatty "$2" >/dev/null 2>&1 &
    until [ -s "/run/$2.pid" ]; do sleep 0.05; done
    ;;
stop | restart | reload)
    [ -n "$pid" ] || refuse 'Unknown instance: '
    [ "$1" != restart ] || refuse 'this would not read the job file again'
    if [ "$1" = stop ]; then kill "$pid" && rm "/run/$2.pid"; else touch "/run/$2.reloaded"; fi
    ;;
*) refuse "invalid command: $1" ;;
esac
STAND_IN
chmod +x /sbin/initctl
mkdir -p /etc/init
echo 'start on runlevel [2345]' >/etc/init/native.conf
printf 'nice 5\nmanual\n' >/etc/init/native.override
check_service_functions native
equal "$(</etc/init/native.override)" $'nice 5\nmanual'

step "an init script beside Upstart"
check_service_functions legacy

step "brine service writes and removes Upstart's job"
exits 0 'running under Upstart' brine service install minion
grep -q '^exec /usr/bin/brine minion ' /etc/init/brine-minion.conf
exits 0 'is stopped' brine service uninstall minion
not ls /etc/init/brine-*

step "each state of a unit file, with the real systemctl and no systemd"
mkdir -p /run/systemd/system
cat >/usr/local/sbin/systemctl <<'STAND_IN'
#!/bin/sh
shift 2
case $1 in
show) echo "Id=$3.service" ;;
cat) cat "/lib/systemd/system/$2" ;;
*) exec /bin/systemctl --root=/ "$@" ;;
esac
STAND_IN
chmod +x /usr/local/sbin/systemctl
write_unit() { printf '[Service]\nExecStart=/bin/true\n[Install]\n%s\n' "$2" >"/lib/systemd/system/$1.service"; }
write_unit fixed ''
write_unit plain WantedBy=multi-user.target
write_unit indirect Also=plain.service
apply '{a: {service.disabled: [name: fixed]}, b: {service.enabled: [name: fixed]}}' && states clean clean
apply 'indirect: service.disabled' && states clean
converges 'service.enabled: [name: indirect]'
converges 'service.disabled: [name: indirect]'
for wanted in disabled enabled; do
    quietly /bin/systemctl --root=/ enable --runtime plain
    converges "service.$wanted: [name: plain]"
    equal "$(/bin/systemctl --root=/ is-enabled plain || :)" $wanted
done

step "a reboot succeeds only if shutdown works"
rm -f /sbin/shutdown
write_shutdown() {
    printf '#!%s\necho "$*" >>/run/shutdowns\n%s\n' "$1" "$2" >/usr/local/sbin/shutdown
    chmod +x /usr/local/sbin/shutdown
    : >/run/shutdowns
}
check_reboots() {
    write_shutdown /nowhere ''
    job system.reboot && ended failed 'cannot start'
    write_shutdown /bin/sh 'echo not today >&2; exit 1'
    job system.reboot && ended failed 'not today'
    job system.reboot 5 && ended failed 'not today'
    write_shutdown /bin/sh "$1"
    job system.reboot && returns '""'
    eventually grep -q now /run/shutdowns
    not pgrep -fx 'sleep 121'
    job system.reboot 5 && returns '""'
    equal "$(xargs </run/shutdowns)" '-r +2 -r now -r +5'
}
check_reboots ''
rm -r /run/systemd/system
# SysV init's record of runlevel 2. Its shutdown stays in the foreground.
echo '[1] [00050] [~~  ] [runlevel] [~] [x] [0.0.0.0] [2020-01-01T00:00:00,000000+00:00]' | utmpdump -r >/run/utmp 2>/dev/null
check_reboots 'case $* in *now) ;; *) exec sleep 121 ;; esac'
