//! Reads single jobs, their runs and their output, in the form that clients get.

use brine_ledger::records::{JobSpec, JobState, Pacing, RunRecord};
use brine_messages::limits::INLINE_OUTPUT;
use brine_messages::v1::error::Kind;
use brine_messages::{Jid, MinionId, output, v1};
use brine_store::StoreReader;

use super::paging::{optional, page, page_size};
use crate::auth::access::Caller;
use crate::auth::secrets::Secrets;
use crate::request_error::{RequestError, invalid, no_job, not_allowed};

/// Reads jobs from the store. It needs nothing of what the engine has in memory.
#[derive(Clone, Copy)]
pub struct JobReader<'a> {
    pub store: &'a dyn StoreReader,
    pub secrets: &'a Secrets,
}

impl JobReader<'_> {
    /// Reads a job, if the caller may see it.
    pub fn job_for(&self, caller: &Caller, jid: Jid) -> Result<(JobSpec, JobState), RequestError> {
        match self.store.job(jid)?.ok_or_else(|| no_job(jid))? {
            (spec, state) if caller.may_read_jobs_of(&spec.user) => Ok((spec, state)),
            _ => Err(not_allowed(format!(
                "job {jid} is another user's, and {} does not give {} '@jobs'",
                caller.limits(),
                caller.name
            ))),
        }
    }

    /// A job as clients see it, without its secret arguments.
    pub fn job_view(&self, jid: Jid, spec: JobSpec, state: JobState) -> v1::Job {
        v1::Job {
            jid: jid.to_string(),
            request_id: spec.request_id,
            call: Some(self.secrets.without_secrets(&spec.call)),
            target: Some(spec.target),
            user: spec.user,
            submitted_at_ms: spec.submitted_at_ms,
            delivery_wait_ms: spec.delivery_wait_ms,
            deadline_ms: spec.deadline_ms,
            cancelled_by: state.cancelled_by.unwrap_or_default(),
            counts: state.counts,
            late_counts: state.late_counts,
            minion_counts: Vec::new(),
            retry_of: spec.retry_of,
            retries: state.retries,
            batch: spec.pacing.map(|Pacing { size, wait_ms, max_failures }| v1::Batch {
                size: Some(v1::batch::Size::Runs(size)),
                wait_ms,
                max_failures,
            }),
        }
    }

    /// A run as `reader` may see it. Short output is filled into the return value that refers to
    /// it.
    pub fn run_view(
        &self,
        reader: Option<&Caller>,
        jid: Jid,
        spec: &JobSpec,
        minion: &MinionId,
        record: RunRecord,
    ) -> v1::Run {
        let mut run = v1::Run {
            jid: jid.to_string(),
            minion: minion.to_string(),
            function: spec.call.function.clone(),
            status: record.status,
            started_at_ms: record.started_at_ms,
            outcome: record.outcome,
            late: record.late,
            output_end: record.output_end,
            current_state: record.current_state,
        };
        for outcome in run.outcome.iter_mut().chain(&mut run.late) {
            self.secrets.show_value(reader, spec, (jid, minion), outcome);
        }
        let value =
            run.late.as_mut().or(run.outcome.as_mut()).and_then(|outcome| outcome.value.as_mut());
        if let Some(value) = value.filter(|value| record.output_bytes <= INLINE_OUTPUT as u64 && value.output_references() > 0)
            // If the output cannot be read the outcome still goes out, and ReadOutput says why.
            && let Ok(Some((chunks, _))) = self.store.output(jid, minion, 0, record.output_end)
        {
            value.fill_output(&|stream| output::value(&chunks, stream));
        }
        run
    }

    /// Resolves `name`, which is a jid or a request id.
    pub fn jid_named(&self, name: &str) -> Result<Jid, RequestError> {
        Ok(match name.parse() {
            Ok(jid) => jid,
            Err(error) => self
                .store
                .jid_of(&name.parse().map_err(|_| invalid(error))?)?
                .ok_or_else(|| no_job(name))?,
        })
    }

    pub fn get_job(&self, caller: &Caller, name: &str) -> Result<v1::Job, RequestError> {
        let jid = self.jid_named(name)?;
        let (spec, state) = self.job_for(caller, jid)?;
        Ok(self.job_view(jid, spec, state))
    }

    pub fn list_runs(
        &self,
        caller: &Caller,
        list: &v1::ListRuns,
    ) -> Result<v1::Runs, RequestError> {
        let jid = list.jid.parse().map_err(invalid)?;
        let (spec, _) = self.job_for(caller, jid)?;
        if let Some(minion) = optional(&list.minion)? {
            let run = self.run_view(Some(caller), jid, &spec, &minion, self.run_of(jid, &minion)?);
            return Ok(v1::Runs { runs: vec![run], more: false });
        }
        let rows = self.store.runs(jid, optional(&list.after)?.as_ref());
        let (runs, more) = page(
            rows.map(|row| {
                row.map(|(minion, record)| self.run_view(Some(caller), jid, &spec, &minion, record))
            }),
            page_size(list.limit),
        )?;
        Ok(v1::Runs { runs, more })
    }

    pub fn read_output(
        &self,
        caller: &Caller,
        read: &v1::ReadOutput,
    ) -> Result<v1::OutputPage, RequestError> {
        let jid = read.jid.parse().map_err(invalid)?;
        let minion = read.minion.parse().map_err(invalid)?;
        self.job_for(caller, jid)?;
        let record = self.run_of(jid, &minion)?;
        let page = self.store.output(jid, &minion, read.position, record.output_end)?;
        let (chunks, next) = page.ok_or_else(|| {
            invalid(format!(
                "no output starts at position {}: if that is 0 or the `next` of a page, store/output/{jid}/{minion} is damaged",
                read.position
            ))
        })?;
        Ok(v1::OutputPage { chunks, next, more: next < record.output_end })
    }

    fn run_of(&self, jid: Jid, minion: &MinionId) -> Result<RunRecord, RequestError> {
        self.store.run(jid, minion)?.ok_or_else(|| {
            RequestError::Refused(
                Kind::NotFound,
                format!("job {jid} has no run on {minion}: `brine jobs show {jid}` lists its runs"),
            )
        })
    }
}
