//! Queries through a [`ReadPool`], beside a thread that writes.

use super::*;

/// Runs `test` on each kind of store, after enough commits to fill several segments. None of them
/// has been sealed yet.
fn on_each_store(test: impl Fn(&mut Model, &mut dyn Store, &dyn ReadPool)) {
    let fill_and_test = |store: &mut dyn Store, readers: &dyn ReadPool| {
        let mut model = Model::new(1);
        (0..150).for_each(|_| model.commit(store));
        test(&mut model, store, readers);
    };
    let dir = tempfile::tempdir().unwrap();
    let (mut writer, readers) = SledStore::open(dir.path()).unwrap().share();
    fill_and_test(&mut writer, &readers);
    if needs::postgres() {
        let server = Postgres::start(None);
        fill_and_test(&mut join(&server), &PostgresReaders::open(&database_of(&server)).unwrap());
    }
}

/// Runs `write` on another thread, and keeps the query busy until that has returned.
fn during_query(query: &dyn StoreReader, write: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        let began = std::time::Instant::now();
        while !writer.is_finished() {
            query.last_event().unwrap();
            // A panic would wait for the writer, which waits for this query.
            if began.elapsed() > brine_test_kit::TIMEOUT {
                eprintln!("the writer cannot work while a query is under way");
                std::process::abort();
            }
        }
    });
}

#[test]
fn readers_see_all_that_was_committed() {
    on_each_store(|model, store, readers| {
        while store.tidy().unwrap() {}
        model.compare(store);
        readers.read(&mut |reader| model.compare_reads(reader)).unwrap();
        model.commit(store);
        readers.read(&mut |reader| model.compare_reads(reader)).unwrap();
    });
}

#[test]
fn rows_that_move_to_segments_during_a_query_come_once_and_in_order() {
    on_each_store(|model, store, readers| {
        let mut query = |reader: &dyn StoreReader| {
            let mut jobs = reader.jobs_after(None).map(|row| row.unwrap().0);
            let mut events = reader.events_after(0).map(Result::unwrap);
            let first_jobs = Vec::from_iter(jobs.by_ref().take(2));
            let first_events = Vec::from_iter(events.by_ref().take(2));
            during_query(reader, || while store.tidy().unwrap() {});
            assert!(first_jobs.into_iter().chain(jobs).eq(model.jobs.keys().copied()));
            assert!(first_events.into_iter().chain(events).eq(model.events.clone()));
        };
        readers.read(&mut query).unwrap();
    });
}

#[test]
fn a_job_that_is_deleted_during_a_query_is_whole_or_gone() {
    on_each_store(|model, store, readers| {
        let (jid, job) = model.jobs.iter().max_by_key(|(_, job)| job.runs.len()).unwrap();
        let mut runs_read = None;
        let mut query = |reader: &dyn StoreReader| {
            runs_read = reader.job(*jid).unwrap().map(|_| {
                let mut runs = reader.runs(*jid, None);
                runs.next().unwrap().unwrap();
                during_query(reader, || store.delete_jobs(&[*jid]).unwrap());
                1 + runs.count()
            });
        };
        readers.read(&mut query).unwrap();
        assert!(runs_read.is_none_or(|runs| runs == job.runs.len()), "{runs_read:?}");
        readers.read(&mut |reader| assert!(reader.job(*jid).unwrap().is_none())).unwrap();
    });
}

#[test]
fn sled_shows_nothing_of_a_failed_commit_and_opens_again_while_readers_are_left() {
    let dir = tempfile::tempdir().unwrap();
    let (mut writer, readers) = SledStore::open(dir.path()).unwrap().share();
    let mut model = Model::new(1);
    (0..10).for_each(|_| model.commit(&mut writer));
    let jid = *model.jobs.keys().next().unwrap();
    let minion = "stranger".parse().unwrap();
    let run = RunWrite { jid, minion, from: Some(Status::Queued), record: RunRecord::default() };
    assert!(writer.commit(&Changes { runs: vec![run], ..Changes::default() }).is_err());
    let read = readers.read(&mut |reader| assert!(reader.job(jid).is_err()));
    assert!(matches!(read, Err(StoreError::Closed)));

    let (writer, readers) = SledStore::open(dir.path()).unwrap().share();
    readers.read(&mut |reader| model.compare_reads(reader)).unwrap();
    drop(writer);
    model.compare(&SledStore::open(dir.path()).unwrap());
    assert!(matches!(readers.read(&mut |_| ()), Err(StoreError::Closed)));
}

#[test]
fn only_a_small_job_in_sleds_memory_is_at_hand() {
    let dir = tempfile::tempdir().unwrap();
    let (mut writer, readers) = SledStore::open(dir.path()).unwrap().share();
    let is_at_hand = |jid| {
        let mut is_found = false;
        readers.read_if_at_hand(jid, &mut |reader| is_found = reader.job(jid).unwrap().is_some());
        is_found
    };
    let [small, large, unknown] = [1, 2, 3].map(Jid::from_unix_micros);
    let mut changes = Changes::default();
    for (jid, bytes) in [(small, 1000), (large, 1_000_000)] {
        let spec = JobSpec { request_id: format!("r{jid}"), ..JobSpec::default() };
        changes.new_jobs.push((jid, spec.into()));
        changes.job_states.push((jid, JobState { bytes, ..JobState::default() }));
    }
    writer.commit(&changes).unwrap();
    assert_eq!([small, large, unknown].map(is_at_hand), [true, false, false]);
    drop(writer);
    assert!(!is_at_hand(small));
}

#[test]
fn postgres_readers_pass_the_write_lock_see_no_open_transaction_and_outlast_a_restart() {
    if !needs::postgres() {
        return;
    }
    let mut server = Postgres::start(None);
    let mut store = join(&server);
    let readers = PostgresReaders::open(&database_of(&server)).unwrap();
    let mut model = Model::new(1);
    (0..10).for_each(|_| model.commit(&mut store));
    store.begin(&[]).unwrap();
    store.delete_jobs(&Vec::from_iter(model.jobs.keys().copied())).unwrap();
    readers.read(&mut |reader| model.compare_reads(reader)).unwrap();

    server.restart(&[]);
    let mut last_event = None;
    readers.read(&mut |reader| last_event = reader.last_event().ok()).unwrap();
    assert_eq!(last_event, Some(model.meta.last_event));
}

#[test]
fn a_master_is_caught_up_until_another_commits_more_than_the_time() {
    if !needs::postgres() {
        return;
    }
    let server = Postgres::start(None);
    let [mut one, mut other] = [(); 2].map(|()| join(&server));
    other.commit(&at(1)).unwrap();
    other.begin(&[]).unwrap();
    assert!(one.is_caught_up().unwrap());

    let api_tokens = vec![("ci".into(), None)];
    other.commit(&Changes { api_tokens, ..at(2) }).unwrap();
    assert!(!one.is_caught_up().unwrap());
    assert_eq!(clocks(&one.begin(&[]).unwrap()), [1, 2]);
    one.end().unwrap();
    assert!(one.is_caught_up().unwrap());

    other.commit(&at(3)).unwrap();
    server.sql("DELETE FROM brine.commits");
    assert!(!one.is_caught_up().unwrap());
}
