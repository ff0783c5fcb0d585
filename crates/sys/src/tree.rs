//! Finds and kills the processes of a run.
//!
//! A live supervisor adopts orphans, so the run's processes are its descendants ([`Tree`]). Without
//! a supervisor they are found by what they have inherited ([`Traces`]). Both ways leave out a
//! minion that the run has started, and the daemons that a [keeper](become_keeper) holds.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::cgroup::{self, Cgroup};
use crate::table::Row;
use crate::{Process, descriptors};

/// The environment variable that names a process's run, as `JID:MINION`.
pub const RUN_VARIABLE: &str = "BRINE_RUN";

/// A process shows its role to others by holding a file in memory with one of these names open.
/// Unlike an environment variable, that is not inherited by the programs that it starts.
const MINION_MARK: &str = "brine-minion-mark";
const KEEPER_MARK: &str = "brine-keeper-mark";
/// Tells a keeper that its run is over.
pub const RELEASE: Signal = Signal::SIGUSR2;

/// For a minion that starts: takes this process and its descendants out of the run that started it,
/// if one did, for as long as the result is held. So a run that restarts its own minion and then
/// times out does not kill that minion.
pub fn leave_run() -> io::Result<File> {
    // Otherwise the daemons of its own runs would become children of that run's supervisor.
    if std::env::var_os(RUN_VARIABLE).is_some() {
        adopt_orphans(true)?;
    }
    cgroup::leave_run();
    descriptors::memory_file(MINION_MARK, b"")
}

/// Makes this process a *keeper*, for as long as the result is held.
///
/// A keeper is the supervisor of one of a worker's commands, after that command has ended. Daemons
/// that the command has left stay below the keeper until [`RELEASE`]. That marks them as no part of
/// the run, so they survive if the run is stopped later.
pub fn become_keeper() -> io::Result<File> {
    descriptors::memory_file(KEEPER_MARK, b"")
}

fn has_mark(process: Process, mark: &str) -> bool {
    process.open_files().any(|path| descriptors::is_memory_file(&path, mark))
}

fn is_keeper(process: Process, run: &str) -> bool {
    process.variable(RUN_VARIABLE).is_some_and(|name| name == run.as_bytes())
        && has_mark(process, KEEPER_MARK)
}

/// Makes orphaned descendants children of this process, so that none can slip away.
pub fn adopt_orphans(adopt: bool) -> io::Result<()> {
    Ok(nix::sys::prctl::set_child_subreaper(adopt)?)
}

/// Whether the process is a minion, or belongs to a job that is not `run`.
fn is_outsider(process: Process, run: &str) -> bool {
    let is_other_run = |name: Vec<u8>| name != run.as_bytes() && name.get(20) == Some(&b':');
    process.variable(RUN_VARIABLE).is_some_and(is_other_run) || has_mark(process, MINION_MARK)
}

/// The live processes of a run at one moment.
#[derive(Default)]
pub struct Tree {
    pub members: Vec<Process>,
    /// A process was left out because it is no part of the run: a keeper, a minion, or another
    /// job's.
    pub has_outsiders: bool,
    /// Process groups that hold nothing but members.
    groups: BTreeSet<i32>,
    keepers: Vec<Process>,
}

impl Tree {
    /// The descendants of this process, which must have called [`adopt_orphans`].
    pub fn below_self(run: &str) -> Self {
        let rows = Row::all();
        let own_pid = std::process::id() as i32;
        Self::with_descendants(
            &rows,
            rows.iter().filter(|row| row.parent == own_pid).collect(),
            run,
            |row| row.group != own_pid,
        )
    }

    /// Collects the processes in `pending` and their descendants. `owns_group` says whether a
    /// member's process group may be signalled as a whole.
    fn with_descendants<'a>(
        rows: &'a [Row],
        mut pending: Vec<&'a Row>,
        run: &str,
        owns_group: impl Fn(&Row) -> bool,
    ) -> Self {
        let mut children: HashMap<i32, Vec<&Row>> = HashMap::new();
        for row in rows {
            children.entry(row.parent).or_default().push(row);
        }
        let mut tree = Self::default();
        let mut seen = BTreeSet::new();
        let mut shared_groups = Vec::new();
        while let Some(row) = pending.pop() {
            if !seen.insert(row.process) {
                continue;
            }
            let is_keeper = is_keeper(row.process, run);
            if is_keeper || is_outsider(row.process, run) {
                tree.keepers.extend(is_keeper.then_some(row.process));
                tree.has_outsiders = true;
                shared_groups.push(row.group);
                continue;
            }
            if owns_group(row) {
                tree.groups.insert(row.group);
            }
            if !row.dead {
                tree.members.push(row.process);
            }
            pending.extend(children.get(&row.process.pid).into_iter().flatten());
        }
        tree.groups.retain(|group| *group > 1 && !shared_groups.contains(group));
        tree
    }

    /// Signals the process groups, and then each member. A process that keeps forking and exiting
    /// escapes any list of pids, but stays in its group.
    pub fn signal(&self, signal: Signal) {
        for group in &self.groups {
            let _ = killpg(Pid::from_raw(*group), signal);
        }
        self.members.iter().for_each(|process| process.signal(signal));
    }

    pub fn release_keepers(&self) {
        self.keepers.iter().for_each(|keeper| keeper.signal(RELEASE));
    }

    /// The first few members, for example `1234 (rsync)`.
    pub fn describe(&self) -> Vec<String> {
        let rows = self.members.iter().filter_map(|process| Row::read(process.pid));
        rows.take(5).map(|row| format!("{} ({})", row.process.pid, row.name)).collect()
    }
}

/// What identifies the processes of a run whose supervisor is dead or stuck. The run must be of the
/// current boot, or its pids would name other processes.
pub struct Traces {
    /// The run's value of [`RUN_VARIABLE`].
    pub run: String,
    pub supervisor: Process,
    pub command: Option<Process>,
    /// The inodes of the command's output pipes.
    pub pipes: Vec<u64>,
    pub cgroup: Option<Cgroup>,
    /// The supervisor was alive a moment ago, so no other session can have had its number since.
    pub supervisor_just_seen: bool,
}

impl Traces {
    /// The run's processes at this moment. `known` holds those that earlier scans have found.
    fn tree(&self, known: &BTreeSet<Process>) -> Tree {
        let mut rows = Row::all();
        rows.retain(|row| row.process.start_time >= self.supervisor.start_time);
        let pipes: Vec<String> = self.pipes.iter().map(|inode| format!("pipe:[{inode}]")).collect();
        let in_cgroup = self.cgroup.as_ref().map(Cgroup::pids).unwrap_or_default();
        let is_marked = |process: Process| {
            process == self.supervisor
                || in_cgroup.contains(&process.pid)
                || Some(process) == self.command
                || known.contains(&process)
                || process.variable(RUN_VARIABLE).is_some_and(|name| name == self.run.as_bytes())
                || process
                    .open_files()
                    .any(|path| pipes.iter().any(|pipe| path.as_os_str() == &**pipe))
        };
        let mut roots: Vec<&Row> = rows.iter().filter(|row| is_marked(row.process)).collect();

        // Leave out whatever is below a keeper, even though it has the run's marks.
        let parents: HashMap<i32, i32> =
            rows.iter().map(|row| (row.process.pid, row.parent)).collect();
        let keepers: Vec<i32> = (roots.iter().map(|row| row.process))
            .filter_map(|process| is_keeper(process, &self.run).then_some(process.pid))
            .collect();
        roots.retain(|row| {
            let ancestors =
                std::iter::successors(Some(row.parent), |pid| parents.get(pid).copied());
            !ancestors.take(rows.len()).any(|pid| keepers.contains(&pid))
        });

        // A session is numbered by its first process's pid, which may since have been reused.
        let in_session = |row: &&Row| row.session == self.supervisor.pid;
        let reused =
            Process::find(self.supervisor.pid).is_some_and(|holder| holder != self.supervisor);
        let owns_session = !reused && (self.supervisor_just_seen || roots.iter().any(in_session));
        if owns_session {
            roots.extend(rows.iter().filter(in_session));
        }
        let mut tree =
            Tree::with_descendants(&rows, roots, &self.run, |row| owns_session && in_session(&row));
        // The command's process group can have short-lived members that no scan of the table
        // catches.
        let is_current =
            |command: &Process| Process::find(command.pid).is_none_or(|holder| holder == *command);
        if self.supervisor_just_seen && !tree.has_outsiders {
            tree.groups.extend(
                self.command
                    .filter(is_current)
                    .map(|command| command.pid)
                    .filter(|group| *group > 1),
            );
        }
        tree
    }

    /// Kills the supervisor and all that is left of the run. Returns the processes that are still
    /// alive after `timeout`.
    pub fn sweep(&self, timeout: Duration) -> Tree {
        let deadline = Instant::now() + timeout;
        let mut known = BTreeSet::new();
        // One scan can miss a process that forks and exits while the table is being read, so it
        // takes two empty scans in a row to finish.
        let mut empty_scans = 0;
        loop {
            let tree = self.tree(&known);
            empty_scans = if tree.members.is_empty() { empty_scans + 1 } else { 0 };
            let out_of_time = Instant::now() >= deadline;
            // Send SIGSTOP until a scan finds nothing new, and only then SIGKILL. A child that is
            // forked meanwhile can be traced only while its parent lives.
            let all_known = tree.members.iter().all(|process| known.contains(process));
            if all_known || out_of_time {
                self.cgroup.iter().for_each(Cgroup::kill);
                tree.signal(Signal::SIGKILL);
            } else {
                tree.signal(Signal::SIGSTOP);
            }
            if empty_scans == 2 || out_of_time {
                self.cgroup.iter().for_each(Cgroup::dissolve);
                tree.release_keepers();
                return tree;
            }
            known.extend(tree.members);
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
