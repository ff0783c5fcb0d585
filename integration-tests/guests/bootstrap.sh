#!/bin/bash
# brine bootstrap against several hosts, each an sshd with its own files and name.
# shellcheck source=integration-tests/guests/lib.sh
. ./lib.sh

tar -xzf packages/*.tar.gz
PATH=$(echo /test/brine-*/bin):$PATH
export BRINE_CONFIG_DIR=/test/config
mkdir config
echo 'root_dir: /test/master' >config/master
brine master --daemon

useradd -m -p '*' deploy
useradd -m -p '*' plain
echo 'deploy ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/deploy
mkdir -p /root/.ssh
ssh-keygen -qt ed25519 -N '' -f /root/.ssh/id_ed25519
echo 'StrictHostKeyChecking accept-new' >/root/.ssh/config

# new_host NUMBER NAME
new_host() {
    local dir
    for dir in etc run var/lib var/log usr/local; do
        mkdir -p "/test/hosts/$1/$dir"
        [ $dir != etc ] || cp -a /etc/. "/test/hosts/$1/etc"
    done
    unshare --mount --uts --propagation unchanged bash -ec "
        for dir in etc run var/lib var/log usr/local; do mount --bind /test/hosts/$1/\$dir /\$dir; done
        hostname $2
        echo 127.0.0.1 $2 >>/etc/hosts
        $(declare -p wait_limit; declare -f start_sshd eventually)
        start_sshd 127.0.1.$1"
}
for number in 1 2 3 4; do new_host $number web$number; done
new_host 5 web1

bootstrap() { run=$(brine bootstrap --out=jsonl "$@" 2>/dev/null | jq -s 'sort_by(.host)' || :); }
fails_as() { holds "length == 1 and .[0].status == \"$1\" and (.[0].reason | contains(\"$2\"))"; }

step "many hosts at once, as root or through sudo, with one that is down"
# Every command line is watched for a token.
(while :; do cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n' | grep -a --line-buffered 'brine[1]-' || :; done >/test/tokens) &
watcher=$!
bootstrap 127.0.1.1 127.0.1.2 deploy@127.0.1.3 127.0.1.9
holds 'map([.status, .minion]) == [["linked", "web1"], ["linked", "web2"], ["ssh_failed", null], ["linked", "web3"]]'
not test -s /test/tokens
# It would have seen one.
sh -c 'until [ -s /test/tokens ]; do sleep 0.1; done' "$(brine key token 2>/dev/null)"
kill $watcher
equal "$(brine '*' cmd.run hostname --out=json --static | jq -c .)" '{"web1":"web1","web2":"web2","web3":"web3"}'
equal "$(stat -c %a hosts/1/etc/brine/minion.d/install.conf)" 600
equal "$(ls -A hosts/1/usr/local/bin)" brine

step "again, in mid-run: the same minion, and no token is left that works"
target=web1
submit cmd.run 'echo a; until [ -e /test/gate ]; do sleep 0.1; done; echo b'
eventually has_printed a
exits 0 '127.0.1.1: linked as web1' brine bootstrap 127.0.1.1
touch gate
attach && returns '"a\nb"'
quietly brine key -y -d web1
eventually bash -c 'brine key -l pending | grep web1'
bootstrap 127.0.1.1
holds '.[0].status == "linked"'

step "a connection that breaks is not the host's failure, and leaves nothing"
relay='exec 3<>/dev/tcp/127.0.1.4/22; cat <&3 & dd bs=16k count=60 status=none >&3; kill $!'
bootstrap -o "ProxyCommand=bash -c '$relay'" 127.0.1.4
fails_as ssh_failed 'broke'
eventually not compgen -G 'hosts/4/usr/local/bin/.brine*'
bootstrap -o StrictHostKeyChecking=yes -o UserKnownHostsFile=/dev/null 127.0.1.4
fails_as ssh_failed accept-new

step "the host's own failures"
bootstrap plain@127.0.1.4
fails_as install_failed sudo
bootstrap --binary /etc/passwd 127.0.1.4
fails_as install_failed 'does not run'
bootstrap --master 127.0.0.1:9 -t 2 127.0.1.4
fails_as not_linked 'has not linked'
bootstrap 127.0.1.5
fails_as not_linked 'another key has the id web1'

step "after each of those, the next try works"
exits 0 'linked as web4' brine bootstrap --master localhost 127.0.1.4
exits 0 'linked as web4' brine bootstrap 127.0.1.4
grep -q localhost hosts/4/etc/brine/minion.d/install.conf
exits 0 'linked as other' brine bootstrap --id other 127.0.1.5
