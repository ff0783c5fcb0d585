//! The metrics for Prometheus. No label has a value that a minion or a user can choose.

use std::time::SystemTime;

use brine_ledger::Notice;
use brine_messages::v1::Status;
use brine_messages::{Jid, VERSION};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    Result,
};

const SECONDS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
    300.0, 900.0, 3600.0,
];

/// The engine updates the counters as it works, and sets the gauges when they are scraped.
pub struct Metrics {
    pub registry: Registry,
    pub ready: IntGauge,
    pub masters: IntGauge,
    pub links: IntGauge,
    pub max_links: IntGauge,
    pub keys: IntGaugeVec,
    pub open_runs: IntGaugeVec,
    pub queues: IntGaugeVec,
    pub store_bytes: IntGaugeVec,
    pub free_bytes: IntGauge,
    pub commits: Histogram,
    jobs: IntCounter,
    pub ended_runs: IntCounterVec,
    pub late_outcomes: IntCounter,
    rollbacks: IntCounter,
    dropped_links: IntCounter,
    until_start: Histogram,
    until_outcome: Histogram,
}

fn add<M: Collector + Clone + 'static>(registry: &Registry, metric: Result<M>) -> Result<M> {
    metric.and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
}

impl Metrics {
    pub fn new(has_disk: bool) -> Self {
        let metrics = Self::declare().expect("the metrics have valid names of their own");
        if !has_disk {
            let _ = metrics.registry.unregister(Box::new(metrics.free_bytes.clone()));
        }
        metrics
    }

    fn declare() -> Result<Self> {
        let registry = Registry::new_custom(Some("brine".into()), None)?;
        let gauge = |name: &str, help: &str| add(&registry, IntGauge::new(name, help));
        let counter = |name: &str, help: &str| add(&registry, IntCounter::new(name, help));
        let gauges = |name: &str, label, help: &str| {
            add(&registry, IntGaugeVec::new(Opts::new(name, help), &[label]))
        };
        let times = |name: &str, help: &str| {
            add(
                &registry,
                Histogram::with_opts(HistogramOpts::new(name, help).buckets(SECONDS.into())),
            )
        };
        gauges("build_info", "version", "Always 1.")?.with_label_values(&[VERSION]).set(1);
        let ended = Opts::new("runs_ended_total", "Runs that have ended, by outcome.");
        let ended_runs = add(&registry, IntCounterVec::new(ended, &["status"]))?;
        // Create each series at zero, as Prometheus shows no increase for one that begins higher.
        for status in Status::all().filter(|status| !status.is_open()) {
            ended_runs.with_label_values(&[status.name()]);
        }
        Ok(Self {
            ready: gauge(
                "ready",
                "1 if the master can store jobs. While it is 0, other gauges may be stale.",
            )?,
            masters: gauge("masters", "Masters that work with this store, this one too.")?,
            links: gauge("links", "Minions that are linked to this master.")?,
            max_links: gauge("max_links", "Links that the limit on descriptors allows.")?,
            keys: gauges("keys", "state", "Keys of minions, by state.")?,
            open_runs: gauges("runs_open", "status", "Runs that have not ended, by status.")?,
            queues: gauges(
                "queue_depth",
                "queue",
                "Inputs that wait for the engine, messages that wait for links, and clients that wait for jobs.",
            )?,
            store_bytes: gauges(
                "store_bytes",
                "part",
                "What jobs and events take in the store, as retention counts it.",
            )?,
            free_bytes: gauge("store_free_bytes", "Free space on the store's disk.")?,
            commits: times("commit_duration_seconds", "The time of a commit, with its sync.")?,
            jobs: counter("jobs_total", "Jobs that were submitted.")?,
            late_outcomes: counter(
                "late_outcomes_total",
                "Lost runs whose real outcome has come.",
            )?,
            rollbacks: counter(
                "store_rollbacks_total",
                "Times that this master has found its store to have gone back to an earlier commit.",
            )?,
            dropped_links: counter("links_ended_total", "Links that have ended.")?,
            until_start: times(
                "run_start_latency_seconds",
                "From a job's submission to the start of each of its supervisors.",
            )?,
            until_outcome: times(
                "run_latency_seconds",
                "From a job's submission to each of its outcomes.",
            )?,
            ended_runs,
            registry,
        })
    }

    /// Counts a notice, once its commit is done.
    pub fn count(&self, notice: &Notice, now: SystemTime) {
        let age = |jid: &Jid| {
            jid.time()
                .and_then(|time| now.duration_since(time).ok())
                .unwrap_or_default()
                .as_secs_f64()
        };
        match notice {
            Notice::NewJob(_) => self.jobs.inc(),
            Notice::Started(jid, _) => self.until_start.observe(age(jid)),
            Notice::Ended(jid, _, status) => {
                self.ended_runs.with_label_values(&[status.name()]).inc();
                self.until_outcome.observe(age(jid));
            }
            Notice::Late(..) => self.late_outcomes.inc(),
            Notice::Down(..) => self.dropped_links.inc(),
            Notice::WentBack { .. } => self.rollbacks.inc(),
            Notice::Up(_)
            | Notice::Output(_)
            | Notice::UnknownRunEnded(..)
            | Notice::OutputCut(..)
            | Notice::LeaseExpired(_) => {}
        }
    }
}
