//! Answers ListJobs: searches the stored jobs by function, user, minion, status and time.

use brine_ledger::records::{JobSpec, JobState};
use brine_messages::limits::MIB;
use brine_messages::v1::{self, Count, Status};
use brine_messages::{Jid, MinionId};
use brine_sls::pattern::Pattern;
use brine_store::unless_damaged;
use itertools::Itertools;
use prost::Message;

use super::jobs::JobReader;
use super::paging::{optional, page_size};
use crate::auth::access::Caller;
use crate::request_error::{RequestError, invalid};

/// The most records that are read for one page, so that a search keeps its thread only briefly.
const READS_PER_PAGE: u32 = 5000;
/// Matching this many bytes of globs can cost as much as reading a record, so long globs make pages
/// shorter.
const GLOB_BYTES_PER_READ: usize = 128;

struct Filter {
    minion: Option<Pattern>,
    /// Set if the glob is a plain id, whose run can be looked up directly.
    exact_minion: Option<MinionId>,
    function: Option<Pattern>,
    user: Option<Pattern>,
    statuses: Vec<Status>,
    reads_per_page: u32,
    submitted: std::ops::RangeInclusive<u64>,
}

fn fits(pattern: &Option<Pattern>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.matches(text).unwrap_or(false))
}

impl Filter {
    fn new(filter: &v1::JobFilter) -> Result<Self, RequestError> {
        let glob = |text: &str| {
            let pattern = (!text.is_empty()).then(|| Pattern::glob(text)).transpose();
            pattern.map_err(|error| invalid(format!("in the glob {text:.80}, {error}")))
        };
        let glob_bytes = filter.minion.len() + filter.function.len() + filter.user.len();
        Ok(Self {
            minion: glob(&filter.minion)?,
            exact_minion: filter.minion.parse().ok(),
            function: glob(&filter.function)?,
            user: glob(&filter.user)?,
            statuses: filter.statuses().unique().collect(),
            reads_per_page: READS_PER_PAGE / (1 + glob_bytes / GLOB_BYTES_PER_READ) as u32,
            submitted: filter.since_at_ms.unwrap_or(0)..=filter.until_at_ms.unwrap_or(u64::MAX),
        })
    }

    fn wants(&self, status: Status) -> bool {
        self.statuses.is_empty() || self.statuses.contains(&status)
    }

    fn passes(&self, spec: &JobSpec, state: &JobState) -> bool {
        fits(&self.function, &spec.call.function)
            // A filter for `alice` also matches `sudo_alice`.
            && (fits(&self.user, &spec.user) || fits(&self.user, spec.user.trim_start_matches("sudo_")))
            && self.submitted.contains(&spec.submitted_at_ms)
            && state.has_latest(|status| self.wants(status))
    }
}

impl JobReader<'_> {
    pub fn list_jobs(
        &self,
        caller: &Caller,
        list: &v1::ListJobs,
    ) -> Result<v1::Jobs, RequestError> {
        let filter = Filter::new(list.filter.as_ref().unwrap_or(&Default::default()))?;
        let most = page_size(list.limit);
        // A jid's time is never earlier than its job's submission, so the search can stop at this
        // jid.
        let oldest = Jid::from_unix_micros(filter.submitted.start().saturating_mul(1000));
        let mut page = v1::Jobs { partial: !caller.sees_all_jobs(), ..Default::default() };
        let mut bytes = 0;
        let mut reads = 0;
        for row in self.store.jobs_before(optional(&list.before)?) {
            let (jid, _) = row?;
            page.more = jid >= oldest
                && (page.jobs.len() == most || bytes > MIB || reads >= filter.reads_per_page);
            if page.more || jid < oldest {
                break;
            }
            page.next = jid.to_string();
            reads += 1;
            let Some((spec, state)) = unless_damaged(self.store.job(jid))? else { continue };
            if !caller.may_read_jobs_of(&spec.user) || !filter.passes(&spec, &state) {
                continue;
            }
            let minion_counts = self.minion_counts(jid, &state, &filter, &mut reads)?;
            if filter.minion.is_none() || minion_counts.iter().any(|it| filter.wants(it.status())) {
                let job = v1::Job { minion_counts, ..self.job_view(jid, spec, state) };
                bytes += job.encoded_len();
                page.jobs.push(job);
            }
        }
        Ok(page)
    }

    /// Counts the job's runs on the minions that the filter names, if it names any.
    fn minion_counts(
        &self,
        jid: Jid,
        state: &JobState,
        filter: &Filter,
        reads: &mut u32,
    ) -> Result<Vec<Count>, RequestError> {
        let mut counts = Vec::new();
        if let Some(minion) = &filter.exact_minion {
            // To find one run, the store may have to index all runs of the job, so count that too.
            *reads += state.count(|_| true) / 4;
            if let Some(run) = self.store.run(jid, minion)? {
                Count::add(&mut counts, run.latest_status());
            }
        } else if filter.minion.is_some() {
            for row in self.store.runs(jid, None) {
                let Some((minion, run)) = unless_damaged(row.map(Some))? else { break };
                *reads += 1;
                if fits(&filter.minion, minion.as_str()) {
                    Count::add(&mut counts, run.latest_status());
                }
            }
        }
        Ok(counts)
    }
}
