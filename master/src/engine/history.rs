//! Lists jobs, by what they were and how they went.

use brine_proto::limits::MIB;
use brine_proto::v1::{self, Status};
use brine_proto::{Jid, MinionId};
use brine_sls::pattern::Pattern;
use prost::Message;

use super::queries::{job_view, optional, page_size};
use super::turn::Core;
use super::{Failure, invalid};
use crate::access::Caller;
use crate::store::{JobSpec, JobState, unless_damaged};

/// Records that are read for one page, so that a search holds up nothing else for long.
const READS_A_PAGE: u32 = 5000;

struct Filter {
    minion: Option<Pattern>,
    /// If the glob is a plain id, its run needs no search.
    exact_minion: Option<MinionId>,
    function: Option<Pattern>,
    user: Option<Pattern>,
    statuses: Vec<Status>,
    submitted: std::ops::RangeInclusive<u64>,
}

fn fits(pattern: &Option<Pattern>, text: &str) -> bool {
    pattern.as_ref().is_none_or(|pattern| pattern.matches(text).unwrap_or(false))
}

impl Filter {
    fn new(filter: &v1::JobFilter) -> Result<Self, Failure> {
        let glob = |text: &str| {
            let pattern = (!text.is_empty()).then(|| Pattern::glob(text)).transpose();
            pattern.map_err(|error| invalid(format!("in the glob {text:.80}, {error}")))
        };
        Ok(Self {
            minion: glob(&filter.minion)?,
            exact_minion: filter.minion.parse().ok(),
            function: glob(&filter.function)?,
            user: glob(&filter.user)?,
            statuses: filter.statuses().collect(),
            submitted: filter.since_at_ms.unwrap_or(0)..=filter.until_at_ms.unwrap_or(u64::MAX),
        })
    }

    fn wants(&self, status: Status) -> bool {
        self.statuses.is_empty() || self.statuses.contains(&status)
    }

    fn passes(&self, spec: &JobSpec, state: &JobState) -> bool {
        fits(&self.function, &spec.call.function)
            // What alice does through sudo is hers too.
            && (fits(&self.user, &spec.user) || fits(&self.user, spec.user.trim_start_matches("sudo_")))
            && self.submitted.contains(&spec.submitted_at_ms)
            && state.has(|status| self.wants(status))
    }
}

impl Core {
    pub(super) fn list_jobs(
        &self,
        caller: &Caller,
        list: &v1::ListJobs,
    ) -> Result<v1::Jobs, Failure> {
        let filter = Filter::new(list.filter.as_ref().unwrap_or(&Default::default()))?;
        let most = page_size(list.limit);
        // A jid is never earlier than its job.
        let oldest = Jid::from_unix_micros(filter.submitted.start().saturating_mul(1000));
        let (mut page, mut bytes, mut reads) = (v1::Jobs::default(), 0, 0);
        for row in self.store.jobs_before(optional(&list.before)?) {
            let (jid, _) = row?;
            page.more =
                jid >= oldest && (page.jobs.len() == most || bytes > MIB || reads >= READS_A_PAGE);
            if page.more || jid < oldest {
                break;
            }
            (page.next, reads) = (jid.to_string(), reads + 1);
            let Some((spec, state)) = unless_damaged(self.store.job(jid))? else { continue };
            if caller.may_read_jobs_of(&spec.user)
                && filter.passes(&spec, &state)
                && self.has_run(jid, &state, &filter, &mut reads)?
            {
                let job = job_view(jid, spec, state);
                bytes += job.encoded_len();
                page.jobs.push(job);
            }
        }
        Ok(page)
    }

    fn has_run(
        &self,
        jid: Jid,
        state: &JobState,
        filter: &Filter,
        reads: &mut u32,
    ) -> Result<bool, Failure> {
        if filter.minion.is_none() {
            return Ok(true);
        }
        if let Some(minion) = &filter.exact_minion {
            // To find one run, the store may have to look at where each of the others is.
            *reads += state.count(|_| true) / 4;
            return Ok(self.store.run(jid, minion)?.is_some_and(|run| filter.wants(run.status())));
        }
        for row in self.store.runs(jid, None) {
            let (minion, run) = row?;
            *reads += 1;
            if fits(&filter.minion, minion.as_str()) && filter.wants(run.status()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
