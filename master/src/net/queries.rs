//! Answers the clients' requests that only read, on the [reader threads](super::readers).
//!
//! Jobs, output and events come from the store alone, so they are answered even while the engine is
//! busy or waits for the write lock. Queries about minions first get a copy of the engine's memory.

use std::sync::Arc;

use brine_messages::v1::error::Kind;
use brine_messages::v1::request::Body;
use brine_messages::v1::{self, reply};
use brine_messages::{Jid, MinionId};

use super::Backend;
use super::readers::Cost::{LookUp, Search};
use crate::auth::access::Caller;
use crate::channels::input::Input;
use crate::minions::data::MinionData;
use crate::query::events::Replay;
use crate::query::minions::MinionRows;
use crate::query::paging::{PAGE_ITEMS, optional, page, page_size};
use crate::query::targets;
use crate::request_error::{RequestError, error_reply, invalid};

/// Whether [`Backend::query`] answers this request. All others go to the engine.
pub fn is_query(request: &Body) -> bool {
    matches!(
        request,
        Body::GetJob(_)
            | Body::ListRuns(_)
            | Body::ReadOutput(_)
            | Body::Follow(_)
            | Body::PlanRetry(_)
            | Body::ListJobs(_)
            | Body::ReadEvents(_)
            | Body::GetMinion(_)
            | Body::ListMinions(_)
            | Body::PreviewTarget(_)
            | Body::ReadBackup(_)
    )
}

impl Backend {
    pub(super) async fn query(self: &Arc<Self>, caller: &Caller, query: Body) -> reply::Body {
        let is_output = matches!(query, Body::ReadOutput(_));
        match self.answer(caller, query).await {
            // A client that reads output is in the middle of following a job. `InDoubt` makes it
            // ask again.
            Err(RequestError::Refused(Kind::Unavailable, fault)) if is_output => {
                error_reply(Kind::InDoubt, fault)
            }
            answer => answer.unwrap_or_else(RequestError::into_reply),
        }
    }

    async fn answer(
        self: &Arc<Self>,
        caller: &Caller,
        query: Body,
    ) -> Result<reply::Body, RequestError> {
        let readers = &self.readers;
        readers.require_store()?;
        Ok(match query {
            Body::GetJob(get) => reply::Body::Job(self.get_job(caller, get.job).await?),
            Body::ListRuns(list) => reply::Body::Runs(
                readers.read(caller, LookUp, move |jobs, by| jobs.list_runs(by, &list)).await?,
            ),
            Body::ReadOutput(read) => reply::Body::Output(
                readers.read(caller, LookUp, move |jobs, by| jobs.read_output(by, &read)).await?,
            ),
            Body::PlanRetry(it) => reply::Body::RetryPlan(
                readers.read(caller, Search, move |jobs, by| jobs.plan_retry(by, &it.job)).await?,
            ),
            Body::ListJobs(list) => reply::Body::Jobs(
                readers.read(caller, Search, move |jobs, by| jobs.list_jobs(by, &list)).await?,
            ),
            Body::Follow(follow) => reply::Body::Progress(self.follow(caller, follow).await?),
            Body::ReadEvents(read) => reply::Body::Events(self.read_events(caller, read).await?),
            Body::GetMinion(get) => reply::Body::Minion(self.get_minion(caller, &get.id).await?),
            Body::ListMinions(list) => reply::Body::Minions(self.list_minions(caller, list).await?),
            Body::PreviewTarget(it) => reply::Body::Preview(self.preview(caller, it).await?),
            Body::ReadBackup(it) => reply::Body::Backup(self.read_backup(caller, it.cursor).await?),
            _ => return Err(invalid("this is not a query")),
        })
    }

    /// `name` is a jid or a request id.
    async fn get_job(&self, caller: &Caller, name: String) -> Result<v1::Job, RequestError> {
        let is_request_id = name.parse::<Jid>().is_err();
        let read = || {
            let name = name.clone();
            self.readers.read(caller, LookUp, move |jobs, by| jobs.get_job(by, &name))
        };
        match read().await {
            // Its Submit may still be in the engine's queue. A user who was told that there is no
            // such job would submit it again, so let the engine finish what it has, and look again.
            Err(RequestError::Refused(Kind::NotFound, _)) if is_request_id => {
                self.inspect(|_| ()).await?;
                read().await
            }
            answer => answer,
        }
    }

    async fn read_events(
        &self,
        caller: &Caller,
        read: v1::ReadEvents,
    ) -> Result<v1::EventPage, RequestError> {
        // Only a guest's replay needs the grains, and so the engine.
        let (data, grains_as_of) = match caller.sees_all() {
            true => (MinionData::new(Default::default()), None),
            false => {
                self.inspect(|memory| (memory.data.snapshot(), Some(memory.last_event))).await?
            }
        };
        let page = self.readers.read(caller, Search, move |jobs, caller| {
            Ok(Replay { jobs, grains: data.grains(), grains_as_of }.read_events(caller, &read)?)
        });
        page.await
    }

    /// The cursor 0 begins a backup.
    async fn read_backup(
        &self,
        caller: &Caller,
        cursor: u64,
    ) -> Result<v1::BackupPage, RequestError> {
        let is_first = cursor == 0;
        let cursor = if is_first { self.backups.begin() } else { cursor };
        let backups = self.backups.clone();
        let page = async {
            if is_first {
                let _ = self.engine.send(Input::BackupBegins).await;
                self.inspect(|_| ()).await?;
            }
            self.readers
                .read(caller, Search, move |jobs, _| backups.read_page(cursor, jobs.store))
                .await
        };
        self.backups.finish_page(cursor, page.await)
    }

    async fn get_minion(
        &self,
        caller: &Caller,
        id: &str,
    ) -> Result<v1::MinionDetails, RequestError> {
        let id: MinionId = id.parse().map_err(invalid)?;
        let wanted = id.clone();
        let rows = self.inspect(move |memory| MinionRows::only(memory, &wanted)).await?;
        self.readers.run(caller, LookUp, move |caller| rows.details(caller, &id)).await
    }

    async fn list_minions(
        &self,
        caller: &Caller,
        list: v1::ListMinions,
    ) -> Result<v1::Minions, RequestError> {
        let _permit = self.fleet_scans.take(&caller.name).await;
        let key_state = list.key_state.map(|_| list.key_state());
        let most = page_size(list.limit);
        // One more than a page shows whether more follow. A guest may see few of the rows, so its
        // page may take several copies.
        let rows_per_copy = 1 + if caller.sees_all() { most } else { PAGE_ITEMS };
        let mut after: Option<MinionId> = optional(&list.after)?;
        let mut visible = Vec::new();
        loop {
            let rows = self.inspect(move |memory| {
                MinionRows::after(memory, after.as_ref(), key_state, rows_per_copy)
            });
            let rows = rows.await?;
            after = rows.id_at(rows_per_copy - 1);
            visible.extend(self.readers.run(caller, Search, |by| Ok(rows.visible_to(by))).await?);
            if after.is_none() || visible.len() > most {
                let (minions, more) = page(visible.into_iter().map(Ok), most)?;
                return Ok(v1::Minions { minions, more, partial: !caller.sees_all() });
            }
        }
    }

    async fn preview(
        self: &Arc<Self>,
        caller: &Caller,
        preview: v1::PreviewTarget,
    ) -> Result<v1::Preview, RequestError> {
        let target = preview.target.clone().unwrap_or_default();
        let (matched, fleet) = self.match_target(caller, &target).await?;
        let page = self.readers.run(caller, Search, move |caller| {
            targets::preview(caller, preview, matched, fleet.data.grains())
        });
        page.await
    }
}
