//! Every function that a minion has of its own.

use super::binding::{Declaration, declare};
use super::*;

pub const FUNCTIONS: &[Declaration] = &[
    declare!(
        "alternatives.show_current",
        queries::alternative,
        "Returns what an alternative points at, or `False`."
    ),
    declare!("cmd.retcode", cmd::retcode, "Runs a command, and returns its exit code."),
    declare!("cmd.run", cmd::run, "Runs a command, and returns stdout and stderr as one text."),
    declare!(
        "cmd.run_all",
        cmd::run_all,
        "Runs a command, and returns `pid`, `retcode`, `stdout` and `stderr`."
    ),
    declare!("cmd.run_stderr", cmd::run_stderr, "Runs a command, and returns its stderr."),
    declare!("cmd.run_stdout", cmd::run_stdout, "Runs a command, and returns its stdout."),
    declare!("cmd.shell", cmd::run, "The same as `cmd.run`."),
    declare!(
        "cmd.script",
        cmd::script,
        "Fetches a script, runs it, and returns `pid`, `retcode`, `stdout` and `stderr`."
    ),
    declare!("cmd.which", cmd::which, "Returns a program's path, or `None`."),
    declare!("cmd.has_exec", cmd::has_exec, "Returns whether there is such a program."),
    declare!(
        "config.get",
        pillar::config,
        "Returns a value of the minion's config, or else of its grains, or else of its pillar."
    ),
    declare!(
        "cp.cache_file",
        cp::cache_file,
        "Fetches a file of the master's into the cache, and returns its path there."
    ),
    declare!(
        "cp.get_file",
        cp::get_file,
        "Copies a file of the master's into place, and returns its path."
    ),
    declare!("cp.list_master", cp::list_master, "Returns the paths of the master's files."),
    declare!(
        "cp.list_master_dirs",
        cp::list_master_dirs,
        "Returns the paths of the master's folders."
    ),
    declare!("cp.collect", cp::collect, "The job of `brine cp --from`: sends files to the master."),
    declare!(
        "cp.receive",
        cp::receive,
        "The job of `brine cp`: puts files in place, and returns `True` for each."
    ),
    declare!("disk.usage", status::disk_usage, "Returns what `df` says of each mount point."),
    declare!(
        "event.send",
        event::send,
        "Publishes an event on the topic `brine/minion/ID/event/TAG`, and returns `True` once it is stored."
    ),
    declare!("file.basename", file::basename, "Returns what follows the last slash."),
    declare!(
        "file.contains_regex",
        file::contains_regex,
        "Returns whether a line of the file matches, or `False` if there is no file."
    ),
    declare!("file.dirname", file::dirname, "Returns what comes before the last slash."),
    declare!("file.directory_exists", file::directory_exists, "Returns whether it is a folder."),
    declare!("file.file_exists", file::file_exists, "Returns whether it is a regular file."),
    declare!("file.readdir", file::readdir, "Returns the names in a folder, after `.` and `..`."),
    declare!("file.read", file::read, "Returns a file's text, of up to 2 MiB."),
    declare!(
        "file.remove",
        file::remove,
        "Deletes a file, a link, or a folder with all in it. Returns whether there was one."
    ),
    declare!(
        "file.search",
        file::search,
        "Returns whether a regular expression matches anywhere in a file."
    ),
    declare!("file.stats", file::stats, "Returns a file's owner, mode, size, times and type."),
    declare!(
        "file.write",
        file::write,
        "Replaces a file, whole or not at all. It keeps its owner and mode."
    ),
    declare!("grains.get", grains::get, "Returns one grain."),
    declare!("grains.item", grains::item, "Returns a map of the grains that are named."),
    declare!("grains.items", grains::items, "Returns all grains."),
    declare!("grains.ls", grains::ls, "Returns the names of all grains."),
    declare!(
        "grains.setval",
        grains::setval,
        "Sets a grain in the file `grains`, and returns once the master knows."
    ),
    declare!(
        "grains.append",
        grains::append,
        "Adds to a list in the file `grains`, unless it is there."
    ),
    declare!("grains.remove", grains::remove, "Takes from a list in the file `grains`."),
    declare!("grains.delval", grains::delval, "Sets a grain to `None` in the file `grains`."),
    declare!("grains.delkey", grains::delkey, "Deletes a grain from the file `grains`."),
    declare!(
        "http.query",
        http::query,
        "Makes an HTTP request, and returns its `body`. No connection or cookie outlives it. The run fails if there is no response, or its status is 400 or more."
    ),
    declare!("mine.get", mine::get, "Returns what minions have shared under a name, by minion."),
    declare!("mine.send", mine::send, "Calls a function, and shares its result."),
    declare!("mine.update", mine::update, "Calls the `mine_functions`, and shares their results."),
    declare!("mine.delete", mine::delete, "Deletes one of this minion's entries."),
    declare!("mine.flush", mine::flush, "Deletes all of them."),
    declare!(
        "network.interfaces",
        network::interfaces,
        "Returns each interface's state and addresses."
    ),
    declare!("network.ip_addrs", network::ip_addrs, "Returns the host's IPv4 addresses."),
    declare!("pillar.get", pillar::get, "Returns one value of the pillar."),
    declare!("pillar.item", pillar::item, "Returns a map of the pillar's keys that are named."),
    declare!("pillar.items", pillar::item, "The same. With no keys, both return all of it."),
    declare!("pillar.ls", pillar::ls, "Returns the pillar's keys."),
    declare!(
        "pkg.hold",
        pkg::hold,
        "Keeps installed packages at their versions. Returns `name`, `changes`, `result` and `comment` for each."
    ),
    declare!("pkg.unhold", pkg::unhold, "Undoes `pkg.hold`, and returns the same."),
    declare!(
        "pkg.install",
        pkg::install,
        "Installs packages, or upgrades them if they are installed. Returns `old` and `new` for each package that changed."
    ),
    declare!(
        "pkg.latest_version",
        pkg::latest_version,
        "Returns the version that `pkg.install` would bring, or empty text if there is no newer one. For several names, a map."
    ),
    declare!("pkg.list_pkgs", pkg::list_pkgs, "Returns the version of each installed package."),
    declare!(
        "pkg.list_upgrades",
        pkg::list_upgrades,
        "Returns the new version of each package that can be upgraded."
    ),
    declare!(
        "pkg.refresh_db",
        pkg::refresh_db,
        "Fetches the package lists. With apt it returns, for each source, `True` (fetched), `None` (unchanged) or `False`. With dnf it returns `True` if there are upgrades, or else `None`."
    ),
    declare!(
        "pkg.remove",
        pkg::remove,
        "Removes packages. Returns `old` and `new` for each that changed."
    ),
    declare!(
        "pkg.purge",
        pkg::purge,
        "Removes packages with their config files. With apt the changes are under `installed`, and under `removed` for packages that had only config files."
    ),
    declare!(
        "pkg.upgrade",
        pkg::upgrade,
        "Upgrades every package, or those named. Returns `old` and `new` for each that changed."
    ),
    declare!(
        "pkg.version",
        pkg::version,
        "Returns the installed version, or empty text. For several names or a glob, a map."
    ),
    declare!(
        "pkg.version_cmp",
        queries::version_cmp,
        "Returns -1, 0 or 1, as the first version is older, the same or newer."
    ),
    declare!(
        "saltutil.kill_job",
        saltutil::kill_job,
        "Cancels this minion's run of a job, and leaves those of others."
    ),
    declare!("saltutil.term_job", saltutil::kill_job, "The same as `saltutil.kill_job`."),
    declare!(
        "saltutil.find_job",
        saltutil::find_job,
        "Returns a job's entry in `saltutil.running`, or an empty map."
    ),
    declare!(
        "saltutil.running",
        saltutil::running,
        "Returns the jobs that are running on this minion."
    ),
    declare!(
        "saltutil.refresh_grains",
        saltutil::refresh_grains,
        "Collects the grains anew, with the programs of `_grains/` that it has, and returns once the master knows."
    ),
    declare!(
        "saltutil.refresh_pillar",
        pillar::refresh,
        "Returns `True` if the pillar renders. No call needs it, as each gets a fresh one."
    ),
    declare!(
        "saltutil.sync_all",
        saltutil::sync_all,
        "Fetches `_grains/` and `_modules/`, refreshes the grains, and returns what has changed."
    ),
    declare!("saltutil.sync_grains", saltutil::sync_grains, "The same for `_grains/` alone."),
    declare!(
        "saltutil.sync_modules",
        saltutil::sync_modules,
        "The same for `_modules/` alone. A call fetches its module anyway."
    ),
    declare!("service.available", service::available, "Returns whether the service exists."),
    declare!("service.enabled", service::enabled, "Returns whether it starts at boot."),
    declare!("service.start", service::start, "Starts it, and returns `True`."),
    declare!("service.stop", service::stop, "Stops it, and returns `True`."),
    declare!(
        "service.restart",
        service::restart,
        "Restarts it, or starts it if it is stopped, and returns `True`."
    ),
    declare!(
        "service.reload",
        service::reload,
        "Makes it read its config again, and returns `True`."
    ),
    declare!("service.enable", service::enable, "Makes it start at boot, and returns `True`."),
    declare!(
        "service.disable",
        service::disable,
        "Keeps it from starting at boot, and returns `True`."
    ),
    declare!(
        "service.systemctl_reload",
        service::reread,
        "Makes the init system read its files again, and returns `True`."
    ),
    declare!(
        "service.status",
        service::status,
        "Returns whether the service is running. For a glob, a map."
    ),
    declare!(
        "state.apply",
        state::apply,
        "Applies states, and returns the result of each. The run fails if any of them does."
    ),
    declare!(
        "state.highstate",
        state::highstate,
        "Applies all that the top file gives this minion."
    ),
    declare!("state.sls", state::sls, "Applies SLS files, and those that they include."),
    declare!(
        "state.sls_id",
        state::sls_id,
        "Applies the states of one id in those files, and their requisites."
    ),
    declare!("state.single", state::single, "Applies one state that is in no file."),
    declare!(
        "state.show_highstate",
        state::show_highstate,
        "Returns the declarations of all that the top file gives this minion."
    ),
    declare!(
        "state.show_lowstate",
        state::show_lowstate,
        "Returns those states in their order of execution."
    ),
    declare!(
        "state.show_top",
        state::show_top,
        "Returns the SLS names that the top file gives this minion."
    ),
    declare!(
        "state.show_sls",
        state::show_sls,
        "Returns the declarations of SLS files, and of those that they include."
    ),
    declare!(
        "state.show_low_sls",
        state::show_low_sls,
        "Returns those states in order. As in Salt, it applies no `extend`, `exclude`, `use` or `_in` requisite."
    ),
    declare!("status.loadavg", status::loadavg, "Returns the load averages."),
    declare!("status.time", queries::time, "Returns the host's local time as text."),
    declare!("status.uptime", status::uptime, "Returns how long the host has been up."),
    declare!("sys.doc", reference::doc, "Returns each function's description."),
    declare!(
        "sys.list_functions",
        reference::list_functions,
        "Returns the names of the minion's own functions."
    ),
    declare!(
        "system.reboot",
        system::reboot,
        "Reboots the host, once the master has stored this run's outcome. If the master stays away for a minute, the host reboots all the same and reports afterwards."
    ),
    declare!("test.echo", test::echo, "Returns its text."),
    declare!("test.ping", test::ping, "Returns `True`."),
    declare!("test.sleep", test::sleep, "Waits, and returns `True`."),
    declare!("test.version", test::version, "Returns the minion's version of Brine."),
    declare!(
        "user.info",
        user::info,
        "Returns a user's ids, groups, home and shell, or an empty map."
    ),
];
