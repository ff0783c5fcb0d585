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
eventually not pgrep '^brine-(runner|worker|drainer)'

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
