//! Serves the requests of a minion's workers that need the ledger or the store. Each request
//! concerns only the minion that sent it.

use brine_ledger::records::DataKind;
use brine_messages::limits::{EVENT_DATA, KIB, MIB, NESTING};
use brine_messages::v1::worker_request::Body;
use brine_messages::v1::{self, Nothing, event, worker_response};
use brine_messages::{Fingerprint, Jid, MinionId, topics};
use brine_store::Result;
use prost::Message;

use super::context::Context;
use super::health::StoreHealth;
use super::mine::change_mine;
use super::state::State;
use super::submissions::Submitter;
use crate::auth::access::Caller;
use crate::channels::input::Prepared;
use crate::minions::grains;
use crate::query::jobs::JobReader;
use crate::request_error::RequestError;

/// How many jobs that a minion has submitted for itself may be open at once.
const MAX_OWN_JOBS: u32 = 32;

/// What a worker's request may use. It changes only `state`, which the cycle then commits.
pub struct WorkerCalls<'a> {
    pub context: &'a Context,
    pub state: &'a mut State,
    pub jobs: JobReader<'a>,
    pub health: &'a StoreHealth,
}

impl WorkerCalls<'_> {
    /// Returns the response, which the caller must hold back until after the commit.
    pub fn serve(
        &mut self,
        minion: &MinionId,
        request: Option<Body>,
        module: Option<v1::Module>,
    ) -> Result<worker_response::Body> {
        let done = |result: Result<(), String>| {
            result.map_or_else(worker_response::Body::Error, |()| {
                worker_response::Body::Done(Nothing {})
            })
        };
        Ok(match request {
            Some(Body::SetGrains(grains)) => done(
                grains::encode(&grains)
                    .map(|grains| self.state.data[DataKind::Grains].set(minion, &grains)),
            ),
            Some(Body::Publish(custom)) => done(self.publish_custom(minion, custom)),
            Some(Body::ListRunning(_)) => worker_response::Body::Jobs(self.running_on(minion)?),
            Some(Body::UseParcel(request)) => {
                self.admit_to_parcel(minion, &request.parcel)?;
                done(Ok(()))
            }
            // The engine only supplies the grains. The link's task renders the pillar from them.
            Some(Body::GetPillar(_)) => {
                worker_response::Body::Data(self.state.data[DataKind::Grains].encoded(minion))
            }
            Some(Body::GetRunKey(jid)) => worker_response::Body::Data(
                self.context.secrets.run_key(&jid, minion.as_str()).as_bytes().to_vec().into(),
            ),
            Some(Body::GetTree(_)) => worker_response::Body::Tree(v1::TreeFacts {
                environments: self.context.config.base.file_roots.keys().cloned().collect(),
                nodegroups: self.context.config.nodegroups.clone().into_iter().collect(),
            }),
            Some(Body::ChangeMine(change)) => {
                done(change_mine(&mut self.state.data[DataKind::Mine], minion, change))
            }
            Some(Body::OwnJob(job)) => done(self.submit_own(minion, job, module)?),
            Some(Body::StopRun(stop)) => {
                worker_response::Body::Stopping(self.stop_run(minion, &stop)?)
            }
            _ => worker_response::Body::Error(
                "The master does not know what this function asks of it: upgrade it.".into(),
            ),
        })
    }

    fn publish_custom(&mut self, minion: &MinionId, custom: v1::Custom) -> Result<(), String> {
        topics::check_tag(&custom.tag)?;
        let fits = |data: &v1::Value| data.encoded_len() <= EVENT_DATA && data.nesting() <= NESTING;
        if !custom.data.as_ref().is_none_or(fits) || custom.id.len() > 64 {
            return Err(format!(
                "The event's data is over {} KiB, or nested too deep.",
                EVENT_DATA / KIB
            ));
        }
        // The minion sends an event again if its link broke before the response arrived.
        if custom.id.is_empty() || self.state.keys.is_new_event(minion, &custom.id) {
            let custom = v1::Custom { minion: minion.to_string(), ..custom };
            self.state.events.add(event::Body::Custom(custom));
        }
        Ok(())
    }

    /// Submits a job from the minion's own schedule. The inner error is a refusal for the minion.
    fn submit_own(
        &mut self,
        minion: &MinionId,
        job: v1::OwnJob,
        module: Option<v1::Module>,
    ) -> Result<Result<(), String>> {
        let user = format!("schedule:{:.64}", job.name);
        // The request id includes the minion's id, so no minion can claim the id of another's job.
        let id = Fingerprint::of(format!("{minion} {}", job.nonce).as_bytes()).hex();
        let mut own = 0;
        let mut same = 0;
        for jid in self.state.ledger.open_on(minion) {
            match self.jobs.store.job(jid)? {
                Some((spec, _)) if spec.request_id == id => return Ok(Ok(())),
                Some((spec, _)) if !spec.user.starts_with("schedule:") => {}
                Some((spec, _)) => {
                    own += 1;
                    same += u32::from(spec.user == user);
                }
                // The job was submitted in this cycle, so it is not stored yet.
                None => own += 1,
            }
        }
        if same >= job.max_running {
            return Ok(Err("its last run is still open".into()));
        }
        if own >= MAX_OWN_JOBS {
            return Ok(Err(format!("this minion has {MAX_OWN_JOBS} scheduled jobs open")));
        }
        let target = v1::Target {
            kind: v1::target::Kind::List.into(),
            expression: minion.to_string(),
            ..Default::default()
        };
        let submit = v1::Submit {
            request_id: id,
            target: Some(target),
            call: job.call,
            ..Default::default()
        };
        let mut submitter =
            Submitter::new(&self.context.config, self.state, self.jobs, self.health);
        match submitter.submit(
            &Caller::operator(&user),
            submit,
            Prepared { module, ..Default::default() },
        ) {
            Ok(_) => Ok(Ok(())),
            Err(RequestError::Refused(_, reason)) => Ok(Err(reason)),
            Err(RequestError::Store(error)) => Err(error),
        }
    }

    fn admit_to_parcel(&self, minion: &MinionId, parcel: &str) -> Result<()> {
        if let Ok(parcel) = parcel.parse()
            && let Some(jid) = self.jobs.store.jid_of(&parcel)?
            && self.jobs.store.run(jid, minion)?.is_some()
        {
            self.context.parcels.admit(&parcel, minion);
        }
        Ok(())
    }

    fn running_on(&self, minion: &MinionId) -> Result<v1::Jobs> {
        let mut running = v1::Jobs::default();
        for jid in self.state.ledger.started_on(minion) {
            let Some((spec, _)) = self.jobs.store.job(jid)? else { continue };
            // Leave out the job's counts, which would tell this minion about other minions.
            let mut job = self.jobs.job_view(jid, spec, Default::default());
            if running.encoded_len() + job.encoded_len() > MIB {
                job.target = None;
                job.call =
                    job.call.map(|call| v1::Call { function: call.function, ..Default::default() });
            }
            running.jobs.push(job);
        }
        Ok(running)
    }

    fn stop_run(&mut self, minion: &MinionId, stop: &v1::StopRun) -> Result<bool> {
        let Ok(jid) = stop.jid.parse::<Jid>() else { return Ok(false) };
        let asker = self.state.ledger.started_on(minion).find(|own| own.as_str() == stop.by_jid);
        let user = match asker.map(|asker| self.jobs.store.job(asker)).transpose()?.flatten() {
            Some((spec, _)) => spec.user,
            None => format!("a call on {minion}"),
        };
        tracing::info!(%jid, %minion, user, "asked to cancel a run");
        Ok(self.state.ledger.cancel_run(jid, minion, &user))
    }
}
