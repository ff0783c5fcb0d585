//! Plays random commits against each store and against plain maps, and compares all that can be
//! read.

mod readers;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use brine_ledger::records::{EventRecord, Meta, OutputWrite, RunWrite, stored_size};
use brine_messages::v1::{Chunk, Event, Outcome, Status, Stream, event};
use brine_messages::{Jid, MinionId};
use brine_test_kit::{Postgres, needs, until};
use fastrand::Rng;

use crate::*;

#[derive(Default)]
struct Job {
    spec: JobSpec,
    state: JobState,
    runs: BTreeMap<MinionId, (RunRecord, Vec<u8>)>,
}

struct Model {
    random: Rng,
    jobs: BTreeMap<Jid, Job>,
    deleted: Vec<(Jid, String)>,
    events: Vec<EventPage>,
    meta: Meta,
}

impl Model {
    fn new(seed: u64) -> Self {
        Self {
            random: Rng::with_seed(seed),
            jobs: Default::default(),
            deleted: Default::default(),
            events: Default::default(),
            meta: Default::default(),
        }
    }

    /// Random text that is mostly short, and now and then near or past each size limit.
    fn text(&mut self) -> String {
        let most = [40, 40, 40, 3500, 3500, 50_000][self.random.usize(..6)];
        self.random.alphabetic().to_string().repeat(self.random.usize(1..most))
    }

    fn any_job(&mut self) -> Option<Jid> {
        let skipped = self.random.usize(..self.jobs.len().max(1));
        let skipped = if self.random.bool() { skipped } else { skipped % 4 };
        self.jobs.keys().rev().nth(skipped).copied()
    }

    fn add_job(&mut self, changes: &mut Changes) {
        self.meta.last_jid_micros += 60_000_000;
        self.meta.written_at_ms = self.meta.last_jid_micros / 1000;
        let jid = Jid::from_unix_micros(self.meta.last_jid_micros);
        let spec =
            JobSpec { request_id: format!("r{jid}"), user: self.text(), ..Default::default() };
        changes.new_jobs.push((jid, spec.clone().into()));
        self.jobs.insert(jid, Job { spec, ..Job::default() });
        let width = [1, 1, 1, 1, 3, 3, 3, 60][self.random.usize(..8)];
        (0..width).for_each(|number| self.change_run(jid, number, changes));
    }

    fn change_run(&mut self, jid: Jid, number: usize, changes: &mut Changes) {
        let minion = format!("m{number}").parse().unwrap();
        let reason = self.text();
        let printed = self.text();
        let job = self.jobs.get_mut(&jid).unwrap();
        let from = job.runs.get(&minion).map(|(record, _)| record.status());
        let (record, output) = job.runs.entry(minion.clone()).or_default();
        let status = [Status::Running, Status::Succeeded, Status::Lost][self.random.usize(..3)];
        job.state.recount(from, status);
        job.state.last_change += 1;
        job.state.bytes += 7;
        record.status = status.into();
        record.change = job.state.last_change;
        record.outcome = Some(Outcome { reason, ..Outcome::default() });
        if self.random.bool() {
            output.extend(printed.as_bytes());
            let position = record.output_end;
            let chunk = Chunk::of(Stream::Stdout, printed);
            record.output_end += stored_size(&chunk);
            let minion = minion.clone();
            let chunks = vec![chunk];
            changes.output.push(OutputWrite { jid, minion, position, chunks });
        }
        changes.runs.push(RunWrite { jid, minion, from, record: record.clone() });
        changes.job_states.push((jid, job.state.clone()));
    }

    fn commit(&mut self, store: &mut dyn Store) {
        let mut changes = Changes::default();
        (0..self.random.usize(..4)).for_each(|_| self.add_job(&mut changes));
        for _ in 0..self.random.usize(..3) {
            let number = self.random.usize(..3);
            self.any_job().inspect(|jid| self.change_run(*jid, number, &mut changes));
        }
        self.meta.last_event += 1;
        let custom = brine_messages::v1::Custom { tag: self.text(), ..Default::default() };
        let event = Event { body: Some(event::Body::Custom(custom)), ..Event::default() };
        let events = vec![EventRecord { inline: Some(event.into()), ..EventRecord::default() }];
        changes.events = vec![EventPage { last: self.meta.last_event, at_ms: 0, events }];
        self.events.extend(changes.events.clone());
        store.commit(&Changes { meta: Some(self.meta), ..changes }).unwrap();
    }

    fn delete(&mut self, store: &mut dyn Store, jids: Vec<Jid>, pages: usize) {
        store.delete_jobs(&jids).unwrap();
        let gone = jids.into_iter().filter_map(|jid| Some((jid, self.jobs.remove(&jid)?)));
        self.deleted.extend(gone.map(|(jid, job)| (jid, job.spec.request_id)));
        store.delete_events(&Vec::from_iter(self.events.drain(..pages))).unwrap();
    }

    fn compare(&mut self, store: &dyn Store) {
        self.compare_reads(store);
        assert_eq!(store.bytes(), self.jobs.values().map(|job| job.state.bytes).sum::<u64>());
    }

    fn compare_reads(&mut self, store: &dyn StoreReader) {
        let all: Vec<_> = self.jobs.iter().map(|(jid, job)| (*jid, job.state.clone())).collect();
        let some_jid = Jid::from_unix_micros(self.random.u64(..=self.meta.last_jid_micros));
        for past in [None, self.any_job(), Some(some_jid)] {
            let after = all.iter().filter(|(jid, _)| past.is_none_or(|past| *jid > past));
            assert!(store.jobs_after(past).map(Result::unwrap).eq(after.cloned()));
            let before = all.iter().rev().filter(|(jid, _)| past.is_none_or(|past| *jid < past));
            assert!(store.jobs_before(past).map(Result::unwrap).eq(before.cloned()));
        }
        self.jobs.iter().for_each(|(jid, job)| job.compare(*jid, store));
        for (jid, request) in &self.deleted {
            assert!(store.job(*jid).unwrap().is_none() && store.runs(*jid, None).count() == 0);
            assert_eq!(store.jid_of(&request.parse().unwrap()).unwrap(), None);
        }
        let after = self.random.u64(..=self.meta.last_event);
        let pages = self.events.iter().filter(|page| page.last > after).cloned();
        assert!(store.events_after(after).map(Result::unwrap).eq(pages));

        let Snapshot { meta, open_jobs, .. } = store.load().unwrap();
        let open = all.iter().filter(|(_, state)| state.is_open()).map(|(jid, _)| *jid);
        assert!(meta == self.meta && open_jobs.iter().map(|job| job.jid).eq(open));
        assert_eq!(store.last_event().unwrap(), self.meta.last_event);
    }
}

impl Job {
    fn compare(&self, jid: Jid, store: &dyn StoreReader) {
        assert!(store.job(jid).unwrap() == Some((self.spec.clone(), self.state.clone())));
        assert_eq!(store.jid_of(&self.spec.request_id.parse().unwrap()).unwrap(), Some(jid));
        let mut runs: Vec<_> =
            self.runs.iter().map(|(id, run)| (id.clone(), run.0.clone())).collect();
        assert!(
            store.runs(jid, Some(&runs[0].0)).map(Result::unwrap).eq(runs[1..].iter().cloned())
        );
        runs.sort_by_key(|(_, record)| record.change);
        assert!(store.changed_runs(jid, 0).map(Result::unwrap).eq(runs));
        for (minion, (record, printed)) in &self.runs {
            let (chunks, end) = store.output(jid, minion, 0, record.output_end).unwrap().unwrap();
            let stored = chunks.into_iter().map(|chunk| chunk.data).collect::<Vec<_>>().concat();
            assert!(end == record.output_end && stored == *printed);
        }
    }
}

fn files_in(dir: &Path, name: &str) -> usize {
    std::fs::read_dir(dir.join(name)).unwrap().count()
}

/// Returns the store, which has been opened anew several times, and is empty again.
fn play<S: Store>(seed: u64, open: impl Fn() -> S, when_full: impl Fn(&S)) -> S {
    let mut model = Model::new(seed);
    for _ in 0..6 {
        let mut store = open();
        model.compare(&store);
        for _ in 0..60 {
            model.commit(&mut store);
            store.tidy().unwrap();
        }
        let chosen = (0..10).filter_map(|_| model.any_job()).collect::<Vec<_>>();
        let oldest = model.jobs.keys().take(10).copied();
        let to_delete = std::collections::BTreeSet::from_iter(oldest.chain(chosen));
        model.delete(&mut store, to_delete.into_iter().collect(), 20);
        model.compare(&store);
    }
    let mut store = open();
    when_full(&store);
    model.delete(&mut store, model.jobs.keys().copied().collect(), model.events.len());
    model.compare(&store);
    assert_eq!(store.event_bytes(), 0);
    store
}

#[test]
fn slow_sled_reads_as_what_was_committed_and_leaves_no_file_behind() {
    for seed in 0..3 {
        let dir = tempfile::tempdir().unwrap();
        let has_segments = |store: &SledStore| {
            assert!(store.segments().iter().all(|count| *count >= 3), "{:?}", store.segments())
        };
        let mut store = play(seed, || SledStore::open(dir.path()).unwrap(), has_segments);
        store.checkpoint(CheckpointReason::Stop).unwrap();
        let left = ["records", "output", "sled/blobs"].map(|name| files_in(dir.path(), name));
        assert_eq!((left, store.segments()), ([0; 3], [0; 2]));
    }
}

#[test]
fn sled_is_rebuilt_with_all_that_it_had_at_the_checkpoint_whatever_was_deleted_since() {
    let dir = tempfile::tempdir().unwrap();
    let mut model = Model::new(1);
    let mut store = SledStore::open(dir.path()).unwrap();
    for _ in 0..150 {
        model.commit(&mut store);
        store.tidy().unwrap();
    }
    store.checkpoint(CheckpointReason::Routine).unwrap();
    let all: Vec<Jid> = model.jobs.keys().copied().collect();
    store.delete_jobs(&all).unwrap();
    store.delete_events(&model.events).unwrap();
    drop(store);
    std::fs::write(dir.path().join("sled/conf"), "not what sled wrote").unwrap();

    let store = SledStore::open(dir.path()).unwrap();
    assert!(store.load().unwrap().may_have_gone_back);
    assert!(all.iter().all(|jid| whole_job(&store, *jid).unwrap().is_some()));
    assert!(store.events_after(0).map(Result::unwrap).eq(model.events));
}

fn database_of(server: &Postgres) -> Database {
    Database::new(&server.url().parse().unwrap(), Duration::from_secs(12)).unwrap()
}

fn join(server: &Postgres) -> PostgresStore {
    let store =
        PostgresStore::open(&database_of(server), "ab".repeat(32).parse().unwrap()).unwrap();
    store.load().unwrap();
    store
}

#[test]
fn slow_postgres_reads_as_what_was_committed_and_leaves_no_row_behind() {
    for seed in (0..2).filter(|_| needs::postgres()) {
        let server = Postgres::start(None);
        let mut store = play(seed, || join(&server), |_| ());
        while store.tidy().unwrap() {}
        for table in ["jobs", "runs", "output", "rubbish", "events"] {
            assert_eq!(server.sql(&format!("SELECT count(*) FROM brine.{table}")), "0", "{table}");
        }
    }
}

fn at(clock_ms: u64) -> Changes {
    Changes { meta: Some(Meta { clock_ms, ..Meta::default() }), ..Changes::default() }
}

fn clocks(feed: &ChangeFeed) -> Vec<u64> {
    feed.commits.iter().map(|changes| changes.meta.unwrap().clock_ms).collect()
}

#[test]
fn a_master_reads_every_commit_of_the_others_and_can_write_nothing_before_it_has() {
    if !needs::postgres() {
        return;
    }
    let server = Postgres::start(None);
    let [mut one, mut other] = [(); 2].map(|()| join(&server));
    (1..=600).for_each(|clock| one.commit(&at(clock)).unwrap());
    let feed = other.begin(&[one.master().unwrap()]).unwrap();
    assert_eq!((clocks(&feed), feed.gone), (Vec::from_iter(1..=600), vec![]));
    other.commit(&at(601)).unwrap();
    assert!(matches!(one.commit(&at(0)), Err(StoreError::Behind)));
    drop(one);

    let mut late = join(&server);
    (602..604).for_each(|clock| other.commit(&at(clock)).unwrap());
    server.sql("DELETE FROM brine.commits WHERE number < 603");
    assert!(matches!(late.begin(&[]), Err(StoreError::Behind)));
    assert_eq!(join(&server).load().unwrap().meta.clock_ms, 603);
}

#[test]
fn a_master_that_goes_silent_with_the_write_lock_loses_it_and_can_never_commit() {
    if !needs::postgres() {
        return;
    }
    let server = Postgres::start(None);
    let [mut silent, mut other] = [(); 2].map(|()| join(&server));
    let ids = [silent.master().unwrap()];
    silent.begin(&[]).unwrap();
    other.commit(&at(1)).unwrap();
    assert!(matches!(silent.commit(&at(2)), Err(StoreError::Unavailable { .. })));
    until("it is known to be gone", || other.begin(&ids).unwrap().gone == ids);
    assert_eq!(other.load().unwrap().meta.clock_ms, 1);
}

#[test]
fn sled_opens_while_its_file_is_still_locked_from_the_last_time() {
    let dir = tempfile::tempdir().unwrap();
    SledStore::open(dir.path()).unwrap().commit(&at(1)).unwrap();
    let straggler = std::fs::File::open(dir.path().join("sled/db")).unwrap();
    straggler.lock().unwrap();
    std::thread::scope(|scope| {
        let opening = scope.spawn(|| SledStore::open(dir.path()).unwrap().load().unwrap().meta);
        brine_test_kit::let_pass(Duration::from_millis(200));
        straggler.unlock().unwrap();
        assert_eq!(opening.join().unwrap().clock_ms, 1);
    });
    for clock in 2..30 {
        SledStore::open(dir.path()).unwrap().commit(&at(clock)).unwrap();
    }
}

#[test]
fn a_transaction_outlasts_a_restart_of_the_database_unless_another_master_commits_first() {
    if !needs::postgres() {
        return;
    }
    let mut server = Postgres::start(None);
    let [mut one, mut other] = [(); 2].map(|()| join(&server));
    let ids = [one.master().unwrap()];
    one.commit(&at(1)).unwrap();
    other.begin(&ids).unwrap();
    other.end().unwrap();

    one.begin(&[]).unwrap();
    server.restart(&[]);
    one.commit(&at(2)).unwrap();
    let feed = other.begin(&ids).unwrap();
    assert_eq!((feed.commits.len(), feed.gone.len()), (1, 0));
    other.end().unwrap();

    one.begin(&[]).unwrap();
    server.restart(&[]);
    assert!(other.begin(&ids).unwrap().gone.is_empty(), "it has no time to come back");
    other.commit(&at(3)).unwrap();
    assert!(matches!(one.commit(&at(4)), Err(StoreError::Unavailable { .. })));
    assert_eq!(join(&server).load().unwrap().meta.clock_ms, 3);
}

#[test]
fn a_commit_whose_answer_was_lost_is_made_once() {
    if !needs::postgres() {
        return;
    }
    let mut server = Postgres::start(None);
    let mut store = join(&server);
    store.commit(&at(1)).unwrap();
    // The commit takes effect, and its answer waits for a standby that does not exist.
    server.restart(&["synchronous_standby_names=absent"]);
    std::thread::scope(|scope| {
        let committing = scope.spawn(|| store.commit(&at(2)));
        let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
        until("the commit waits", || server.sql(waiting) == "1");
        server.restart(&[]);
        committing.join().unwrap().unwrap();
    });
    assert_eq!(server.sql("SELECT last_commit FROM brine.head"), "2");
    store.commit(&at(3)).unwrap();
}

#[test]
fn a_session_does_not_resume_on_a_database_with_another_history() {
    if !needs::postgres() {
        return;
    }
    let mut server = Postgres::start(None);
    let mut store = join(&server);
    store.commit(&at(1)).unwrap();
    server.sql("UPDATE brine.commits SET entry = ''");
    server.restart(&[]);
    assert!(matches!(store.begin(&[]), Err(StoreError::Unavailable { .. })));
}

#[test]
fn neither_store_takes_a_commit_that_mistakes_a_runs_status() {
    let dir = tempfile::tempdir().unwrap();
    let server = needs::postgres().then(|| Postgres::start(None));
    let check = |open: &dyn Fn() -> Box<dyn Store>| {
        let jid = Jid::from_unix_micros(1);
        let minion: MinionId = "m1".parse().unwrap();
        let write = |from, to: Status, clock| {
            let record = RunRecord { status: to.into(), ..RunRecord::default() };
            let mut state = JobState::default();
            state.recount(None, to);
            let runs = vec![RunWrite { jid, minion: minion.clone(), from, record }];
            Changes { runs, job_states: vec![(jid, state)], ..at(clock) }
        };
        let new_jobs = vec![(jid, Default::default())];
        open().commit(&Changes { new_jobs, ..write(None, Status::Running, 1) }).unwrap();
        for from in [None, Some(Status::Queued)] {
            assert!(open().commit(&write(from, Status::Lost, 2)).is_err());
        }
        let Snapshot { meta, open_jobs, .. } = open().load().unwrap();
        assert_eq!((meta.clock_ms, open_jobs[0].runs[0].1.status()), (1, Status::Running));
    };
    check(&|| Box::new(SledStore::open(dir.path()).unwrap()));
    server.inspect(|server| check(&|| Box::new(join(server))));
}

#[test]
fn a_log_that_is_written_again_and_again_stays_small() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = SledStore::open(dir.path()).unwrap();
    let jid = Jid::from_unix_micros(1);
    let mut changes = Changes { new_jobs: vec![(jid, Default::default())], ..Changes::default() };
    let mut state = JobState::default();
    state.recount(None, Status::Running);
    changes.job_states.push((jid, state));
    let minion: MinionId = "m1".parse().unwrap();
    for round in 0..100_u8 {
        let epoch = vec![round; 400_000].into();
        let record = RunRecord { status: Status::Running.into(), epoch, ..RunRecord::default() };
        let from = (round > 0).then_some(Status::Running);
        changes.runs.push(RunWrite { jid, minion: minion.clone(), from, record: record.clone() });
        store.commit(&std::mem::take(&mut changes)).unwrap();
        assert!(store.run(jid, &minion).unwrap() == Some(record));
        store.checkpoint(CheckpointReason::Deletion).unwrap();
        let files = std::fs::read_dir(dir.path().join("records")).unwrap();
        assert!(files.map(|file| file.unwrap().metadata().unwrap().len()).sum::<u64>() < 10 << 20);
    }
}
