//! Finds the processes of a run, with its supervisor's help or without.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use crate::cgroup::{self, Cgroup};
use crate::table::Row;
use crate::{Process, descriptors};

/// The variable that names a process's run.
pub const RUN_VARIABLE: &str = "BRINE_RUN";

const MINION_MARK: &str = "brine-minion-mark";
const KEEPER_MARK: &str = "brine-keeper-mark";
/// Tells a keeper that its run is over.
pub const RELEASE: Signal = Signal::SIGUSR2;

/// Takes this process and its descendants out of the run that started it, if one did, for as
/// long as the result is held. That lets a run restart its own minion and then time out.
pub fn leave_run() -> io::Result<File> {
    // Otherwise the daemons of its own runs would become children of that run's supervisor.
    if std::env::var_os(RUN_VARIABLE).is_some() {
        adopt_orphans(true)?;
    }
    cgroup::leave_run();
    descriptors::memory_file(MINION_MARK, b"")
}

/// Makes this process a keeper, for as long as the result is held. What a finished command left
/// running stays below its keeper until [`RELEASE`], and is thus known to be no part of the run.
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

/// A minion, or a process of a run that such a minion started.
fn is_outsider(process: Process, run: &str) -> bool {
    let is_other_run = |name: Vec<u8>| name != run.as_bytes() && name.get(20) == Some(&b':');
    process.variable(RUN_VARIABLE).is_some_and(is_other_run) || has_mark(process, MINION_MARK)
}

/// The live processes of a run at one moment.
#[derive(Default)]
pub struct Tree {
    pub members: Vec<Process>,
    /// Some process was passed over because it is no part of the run.
    pub has_outsiders: bool,
    /// Process groups that hold nothing but members.
    groups: BTreeSet<i32>,
    keepers: Vec<Process>,
}

impl Tree {
    /// The descendants of this process, which must have called [`adopt_orphans`].
    pub fn below_self(run: &str) -> Self {
        let rows = Row::all();
        let me = std::process::id() as i32;
        Self::grow(&rows, rows.iter().filter(|row| row.parent == me).collect(), run, |row| {
            row.group != me
        })
    }

    fn grow<'a>(
        rows: &'a [Row],
        mut pending: Vec<&'a Row>,
        run: &str,
        owns_group: impl Fn(&Row) -> bool,
    ) -> Self {
        let mut children: HashMap<i32, Vec<&Row>> = HashMap::new();
        for row in rows {
            children.entry(row.parent).or_default().push(row);
        }
        let (mut tree, mut seen, mut shared_groups) =
            (Self::default(), BTreeSet::new(), Vec::new());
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

    /// A process that keeps forking and exiting outruns any list of pids, but not its group.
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

/// What is known of a run whose supervisor is dead or stuck. It must be of the current boot.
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
    fn tree(&self, known: &BTreeSet<Process>) -> Tree {
        let mut rows = Row::all();
        rows.retain(|row| row.process.start_time >= self.supervisor.start_time);
        let pipes: Vec<String> = self.pipes.iter().map(|inode| format!("pipe:[{inode}]")).collect();
        let contained = self.cgroup.as_ref().map(Cgroup::pids).unwrap_or_default();
        let is_marked = |process: Process| {
            process == self.supervisor
                || contained.contains(&process.pid)
                || Some(process) == self.command
                || known.contains(&process)
                || process.variable(RUN_VARIABLE).is_some_and(|name| name == self.run.as_bytes())
                || process
                    .open_files()
                    .any(|path| pipes.iter().any(|pipe| path.as_os_str() == &**pipe))
        };
        let mut roots: Vec<&Row> = rows.iter().filter(|row| is_marked(row.process)).collect();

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
        let mut tree = Tree::grow(&rows, roots, &self.run, |row| owns_session && in_session(&row));
        // The command's group can have members that no look at the table catches.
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

    /// Kills the supervisor and all that is left of the run. Returns whatever survives `limit`.
    pub fn sweep(&self, limit: Duration) -> Tree {
        let give_up = Instant::now() + limit;
        let mut known = BTreeSet::new();
        // One look can miss a process that forks and exits while the table is being read.
        let mut empty_looks = 0;
        loop {
            let tree = self.tree(&known);
            empty_looks = if tree.members.is_empty() { empty_looks + 1 } else { 0 };
            let out_of_time = Instant::now() >= give_up;
            // Stop before killing: a child that is forked meanwhile can be traced only while its
            // parent lives.
            let all_known = tree.members.iter().all(|process| known.contains(process));
            if all_known || out_of_time {
                self.cgroup.iter().for_each(Cgroup::kill);
                tree.signal(Signal::SIGKILL);
            } else {
                tree.signal(Signal::SIGSTOP);
            }
            if empty_looks == 2 || out_of_time {
                self.cgroup.iter().for_each(Cgroup::dissolve);
                tree.release_keepers();
                return tree;
            }
            known.extend(tree.members);
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
