#!/bin/bash
# One side of scripts/compare-applied: applies each SLS of srv/runs twice, and prints what there is then.
mkdir packages
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

salt_call() { PYTHONPATH=/test/python PYTHONDONTWRITEBYTECODE=1 python3 -W ignore /test/python/bin/salt-call --local "$@"; }
cp -r srv/. /srv
mkdir -p /etc/salt/minion.d /etc/brine
echo 'id: guest' | tee /etc/{salt,brine}/minion >/dev/null
# Beside a systemd that is not running, Salt would leave all services alone.
rm "$(command -v systemctl)"

if [ "$(<tool)" = moving ]; then
    step "Salt installs and enrols Brine"
    target=web-7
    echo "{id: $target, grains: {role: web}}" >/etc/salt/minion
    echo 'grains: {role: web, tier: [1]}' >/etc/salt/minion.d/own.conf
    echo '{pillarenv: base, app: {port: 81}, include: more.yml}' >/etc/salt/minion.d/app.conf
    echo '{mysql.host: db1, beacons: {load: []}}' >/etc/salt/minion.d/more.yml
    echo 'environment: base' >/etc/salt/minion.d/tied.conf
    echo '{log_level: debug, schedule: {tick: {function: test.ping, hours: 1}}}' >/etc/salt/minion.d/work.conf
    echo 'rack: b' >/etc/salt/grains
    rm -r /etc/brine
    install -D brine /opt/brine && cp brine /srv/salt/brine/
    brine() { /opt/brine "$@"; }
    brine master --daemon 2>/dev/null
    exits 1 'brine:token' salt_call state.apply brine
    echo "brine: {master: localhost, token: '$(brine key token 2>/dev/null)'}" >/srv/pillar/given.sls
    quietly salt_call state.apply brine
    eventually is_up
    job grains.item role tier rack && returns '{"role": "web", "tier": [1], "rack": "b"}'
    job config.get app:port && returns 81
    job config.get mysql.host && returns '"db1"'
    job config.get saltenv && returns '"base"'
    job config.get pillarenv && returns '"base"'
    equal "$(salt_call state.apply brine --out=json 2>/dev/null | jq '[.local[].changes] | add')" '{}'
    job config.get log_level && returns '"debug"'
    job config.get schedule && returns '""'
    quietly salt_call state.apply brine pillar='{brine: {take_over: true}}'
    eventually sh -c '/opt/brine jobs list --user schedule:tick | grep -q test.ping'
    exit
fi

write_chatty_daemon
write_init_script thing
# Salt would wait for ever for a daemon that holds its output.
sed -i 's|chatty thing &|chatty thing >/dev/null 2>\&1 \&|' /etc/init.d/thing
for version in 1.0 2.0; do make_deb tool $version; done
make_deb other 1.0
find debs -name '*.deb' -exec cp {} /repo \;
publish_debs
touch /test/start

apply_once() {
    if [ "$(<tool)" = salt ]; then salt_call state.apply "$2" --out=json; else ./brine call --local state.apply "$2" --out=json; fi >out.json 2>err.txt || :
    jq -r --arg number "$1" '.local | to_entries | sort_by(.value.__run_num__)[]
        | "run \($number) \(.key | @json) \(.value | if .result == false then "failed" elif .changes == {} then "clean" else "changed" end)"' out.json ||
        fail "$(cat out.json err.txt)"
    jq -r '.local[] | select(.result == false and .__state_ran__ != false) | "failed: \(.__id__): \(.comment)"' out.json >&2
}
read -ra runs <srv/runs
for names in "${runs[@]}"; do apply_once 1 "$names" && apply_once 2 "$names"; done

# Left out: the tools' own files, logs and caches, and the copies that passwd's tools keep of the step before.
paths() {
    find / -xdev -regextype egrep \( -regex '/(test|tmp|run|var/(log|cache)|var/lib/(brine|apt)|etc/salt/pki)' -o -regex '/etc/[a-z]+-|/var/lib/dpkg/.*-old' \) -prune -o "$@"
}
paths -printf '%p %y %u:%g %m %l\n' | sort
# crontab(1) puts the time in its first three lines.
paths -type f -cnewer /test/start -print | sort | while read -r path; do
    case $path in
    /var/spool/cron/*) tail -n +4 "$path" ;;
    *) cat -v "$path" ;;
    esac | awk -v path="$path" '{print "in " path ": " $0}'
done
