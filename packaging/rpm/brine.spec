# scripts/package defines version, revision, and the folder `stage` with the files.
# Beside that folder it puts packaging/take-over, for each role.
Name: brine
Version: %{version}
Release: %{revision}
Summary: Run commands across a fleet, and always learn how they ended
License: MIT OR Apache-2.0

# A payload that rpm 4.11 can read, and no stripping or other changes to the files.
%global _binary_payload w9.gzdio
%global _build_id_links none
%global __os_install_post %{nil}

# A restart is safe: runs survive it, even the run that is installing this package.
%define after_install() \
[ "$1" != 1 ] || systemctl enable brine-%1.service >/dev/null 2>&1 || : \
if [ -d /run/systemd/system ] && /usr/bin/brine %1 --check-config -c /etc/brine 2>/dev/null; then \
    systemctl daemon-reload || : \
    if [ "$1" = 1 ]; then systemctl restart brine-%1.service; else systemctl try-restart brine-%1.service; fi || : \
fi \
%{nil}

%define before_removal() \
if [ "$1" = 0 ]; then \
    /usr/bin/brine service uninstall %1 >/dev/null || : \
    systemctl --no-reload disable brine-%1.service >/dev/null 2>&1 || : \
fi \
%{nil}

%description
Brine runs commands on fleets of Linux hosts, with Salt's command line. For
every job on every targeted host, it gives a result or a definite failure.

%package master
Summary: Brine's master, as a service
Requires: brine = %{version}-%{release}
Requires(pre): /usr/sbin/useradd

%description master
The service that takes jobs, sends them to minions, and stores their outcomes.

%package minion
Summary: Brine's minion, as a service
Requires: brine = %{version}-%{release}

%description minion
The service that links a host to its master, and runs that master's jobs.

%install
cp -a %{stage}/. %{buildroot}

%files
/usr/bin/brine
/usr/lib/brine
/usr/share/bash-completion/completions/brine
/usr/share/fish/vendor_completions.d/brine.fish
/usr/share/zsh/site-functions/_brine
%doc /usr/share/doc/brine
%doc /usr/share/man/man1/*
%dir /etc/brine

%pre master -f %{stage}.master.pre
getent group brine >/dev/null || groupadd --system brine
getent passwd brine >/dev/null ||
    useradd --system --gid brine --home-dir /var/lib/brine/master --no-create-home --shell /sbin/nologin brine

%post master
%{after_install master}

%preun master
%{before_removal master}

%files master
/usr/lib/systemd/system/brine-master.service
%dir /etc/brine/master.d
%config(noreplace) /etc/brine/master

%pre minion -f %{stage}.minion.pre

%post minion
%{after_install minion}

%preun minion
%{before_removal minion}

%files minion
/usr/lib/systemd/system/brine-minion.service
%dir /etc/brine/minion.d
%config(noreplace) /etc/brine/minion
