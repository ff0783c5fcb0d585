# shellcheck shell=bash
# What the guests' tests share. Each runs as root in /test, beside the folder `packages`.

if [ "$(hostname)" != guest ] || [ ! -d /test/packages ]; then
    echo "this changes the whole system, so it runs only through scripts/test-guests" >&2
    exit 1
fi
set -Eeuo pipefail
trap 'fail "line $LINENO: $BASH_COMMAND"' ERR
export DEBIAN_FRONTEND=noninteractive
target=guest
# Only a test that fails waits this long. An emulated machine is slow.
wait_limit=120
grep -qw guest_run=1 /proc/cmdline || wait_limit=40

step() { echo "[$SECONDS s] $*"; }

fail() {
    trap - ERR
    echo "FAILED: $*" >&2
    tail -n 15 /var/log/brine/*.log /test/quiet.log >&2 2>/dev/null || :
    [ ! -d /run/systemd/system ] || journalctl -n 25 --no-pager -u 'brine-*' >&2
    ps -N -p 1,2 --ppid 2 -o pid,ppid,user,stat,args >&2
    exit 1
}

quietly() { "$@" >/test/quiet.log 2>&1 || fail "$*"; }
not() { ! "$@" >/dev/null 2>&1; }
equal() { [ "$1" = "$2" ] || fail "line ${BASH_LINENO[0]}: '$1' is not '$2'"; }

eventually() {
    local give_up=$((SECONDS + wait_limit))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < give_up)) || fail "line ${BASH_LINENO[0]}: gave up waiting for: $*"
        sleep 0.2
    done
}

# exits CODE TEXT COMMAND...: it must exit so, and print that text.
exits() {
    local code=0
    "${@:3}" >/test/quiet.log 2>&1 || code=$?
    if [ $code != "$1" ] || ! grep -qF -- "$2" /test/quiet.log; then
        fail "line ${BASH_LINENO[0]}: exit $code from ${*:3}"
    fi
}

# These leave the run's record in $run.
job() { run=$(brine -t 100 --out=jsonl "$target" "$@" || :); }
attach() { run=$(brine jobs attach --out=jsonl "$jid" || :); }
submit() {
    jid=$(brine -t 100 --async "$target" "$@")
    jid=${jid##* }
}

holds() { [ "$(jq "$1" <<<"$run")" = true ] || fail "line ${BASH_LINENO[-2]}: not $1 in $run"; }
returns() { holds ".status == \"succeeded\" and .return == $1"; }
ended() { holds ".status == \"$1\" and (.reason | contains(\"$2\"))"; }
printed() { jid=$(jq -r .jid <<<"$run") has_printed "$1" >/dev/null; }
has_printed() { brine jobs output "$jid" "$target" "${@:2}" | grep -F "$1"; }

is_up() { brine minions --out=jsonl | jq -se "any(.minion == \"$target\" and .state == \"up\")"; }
is_alive() { grep -qs '^State:.[^Z]' "/proc/$1/status"; }
has_no_zombie() { ! grep -qs '^State:.Z' /proc/[0-9]*/status; }
grows() {
    local before
    before=$(stat -c %s "$1")
    eventually test_size "$1" "$before"
}
test_size() { [ "$(stat -c %s "$1")" -gt "$2" ]; }

# A master and a minion from the deb, in the background.
start_fleet() {
    quietly dpkg -i packages/brine_*-1_*.deb
    mkdir -p /etc/brine
    brine master --daemon
    printf 'master: localhost\njoin_token: %s\n' "$(brine key token 2>/dev/null)" >/etc/brine/minion
    brine minion --daemon
    eventually is_up
}

# make_deb NAME VERSION [POSTINST [CONTROL_LINE]]: puts it in /repo. It has one config file.
make_deb() {
    local root=/test/debs/$1-$2
    mkdir -p "$root/DEBIAN" "$root/etc" /repo
    printf 'Package: %s\nVersion: %s\nArchitecture: all\nMaintainer: tests\nDescription: for tests\n%s\n' \
        "$1" "$2" "${4:-}" >"$root/DEBIAN/control"
    echo "$2" >"$root/etc/$1.conf"
    echo "/etc/$1.conf" >"$root/DEBIAN/conffiles"
    printf '#!/bin/sh\n%s\n' "${3:-}" >"$root/DEBIAN/postinst"
    chmod 755 "$root/DEBIAN/postinst"
    quietly dpkg-deb -Znone --build "$root" /repo
}

publish_debs() {
    (cd /repo && apt-ftparchive packages . >Packages)
    echo 'deb [trusted=yes] copy:/repo ./' >/etc/apt/sources.list
}

# Like the init scripts that hang Salt: its daemon keeps stdout and stderr, and goes on writing.
# It stops at the first write that fails.
write_chatty_daemon() {
    cat >/usr/bin/chatty <<'DAEMON'
#!/bin/sh -e
echo $$ >"/run/$1.pid"
while :; do
    echo out
    echo err >&2
    echo >>"/run/$1.beats"
    sleep 0.3
done
DAEMON
    chmod +x /usr/bin/chatty
}

# write_init_script NAME: for the chatty daemon.
write_init_script() {
    sed "s/NAME/$1/g" >"/etc/init.d/$1" <<'SCRIPT'
#!/bin/sh
### BEGIN INIT INFO
# Provides: NAME
# Required-Start:
# Required-Stop:
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
# Short-Description: for tests
### END INIT INFO
is_running() { [ -s /run/NAME.pid ] && kill -0 "$(cat /run/NAME.pid)"; }
case $1 in
start)
    is_running || (setsid chatty NAME &)
    until is_running; do sleep 0.05; done
    ;;
stop) ! is_running || { kill "$(cat /run/NAME.pid)"; rm /run/NAME.pid; } ;;
restart) "$0" stop && "$0" start ;;
reload) touch /run/NAME.reloaded ;;
status) is_running || exit 3 ;;
esac
SCRIPT
    chmod +x "/etc/init.d/$1"
}

# Every function of service.*, on a service that is stopped and disabled.
check_service_functions() {
    local pid
    job service.available "$1" && returns true
    job service.available nothing && returns false
    job service.start nothing && ended failed nothing
    job service.status "$1" && returns false
    job service.enabled "$1" && returns false
    job service.enable "$1" && returns true
    job service.enabled "$1" && returns true
    job service.disable "$1" && returns true
    job service.enabled "$1" && returns false
    job service.restart "$1" && returns true
    eventually test -s "/run/$1.pid"
    pid=$(<"/run/$1.pid")
    job service.start "$1" && returns true
    job service.status "${1%?}*" && returns "{\"$1\": true}"
    job service.reload "$1" && returns true
    eventually test -e "/run/$1.reloaded"
    is_alive "$pid"
    job service.restart "$1" && returns true
    eventually not is_alive "$pid"
    grows "/run/$1.beats"
    job service.stop "$1" && returns true
    job service.stop "$1" && returns true
    job service.status "$1" && returns false
}

start_sshd() {
    mkdir -p /run/sshd /root/.ssh
    [ -e /root/.ssh/id_ed25519 ] || ssh-keygen -qt ed25519 -N '' -f /root/.ssh/id_ed25519
    cp /root/.ssh/id_ed25519.pub /etc/ssh/keys
    /usr/sbin/sshd -o AuthorizedKeysFile=/etc/ssh/keys -o UsePAM=no -o "ListenAddress=$1"
    eventually ssh-keyscan -t ed25519 "$1"
}

# apply SLS [ARGUMENT...]: leaves the run's record in $run.
apply() {
    mkdir -p /srv/salt
    echo "$1" >/srv/salt/t.sls
    job state.sls t "${@:2}"
}

# states WORD...: what became of each, in order: clean, changed, differs or failed.
states() {
    local word='if .result == false then "failed" elif .changes == {} then "clean" elif .result then "changed" else "differs" end'
    [ "$(jq -r "[.return[] | $word] | join(\" \")" <<<"$run")" = "$*" ] || fail "line ${BASH_LINENO[-2]}: not $* in $run"
}

snapshot() {
    find /etc /home /mnt /usr/bin /var/lib/dpkg/status /var/spool/cron -printf '%p %i %C@\n' | cat - /proc/self/mounts /proc/sys/net/ipv4/ip_default_ttl
}

# converges STATE: test=True foresees a change and touches nothing, and a second run changes nothing.
converges() {
    local before
    before=$(snapshot)
    apply "it: {$1}" test=True && states differs
    [ "$(snapshot)" = "$before" ] || fail "test=True has touched something: $1"
    apply "it: {$1}" && states changed
    before=$(snapshot)
    apply "it: {$1}" && states clean
    [ "$(snapshot)" = "$before" ] || fail "a second run has touched something: $1"
}

# refuses STATE TEXT
refuses() { apply "it: {$1}" && states failed && holds ".return[].comment | contains(\"$2\")"; }

# Every state of service, on one that is stopped and disabled.
check_service_states() {
    local pid watching="conf: {file.managed: [name: /etc/$1.conf, contents: '{{ pillar.n }}']}
$1: {service.running: [watch: [conf], reload: {{ pillar.n == 2 }}]}"
    converges "service.enabled: [name: $1]"
    converges "service.disabled: [name: $1]"
    converges "service.running: [name: $1, enable: true]"
    eventually test -s "/run/$1.pid"
    pid=$(<"/run/$1.pid")
    rm -f "/run/$1.reloaded"
    apply "$watching" 'pillar={n: 2}' && states changed changed
    eventually test -e "/run/$1.reloaded"
    apply "$watching" 'pillar={n: 3}' test=True && states differs differs
    is_alive "$pid"
    apply "$watching" 'pillar={n: 3}' && states changed changed
    eventually not is_alive "$pid"
    converges "service.dead: [name: $1, enable: false]"
    job service.status "$1" && returns false
    refuses 'service.running: [name: nothing]' 'not available'
}
