//! Who a local client is, and what it may do.

use std::sync::Arc;

use brine_config::{Acl, Grant};
use brine_process::user;
use brine_proto::v1::request::Body;
use brine_sls::target::Subject;

#[derive(Clone)]
pub struct Caller {
    /// What goes on record.
    pub name: Arc<str>,
    /// `None` for an operator, who may do anything.
    grants: Option<Arc<[Grant]>>,
}

pub struct Access {
    /// Root and the master's own user.
    operators: [(u32, Caller); 2],
    acl: Acl,
}

impl Access {
    pub fn new(acl: Acl) -> Self {
        Self {
            operators: [0, user::current_uid()]
                .map(|uid| (uid, Caller::operator(&user::name_of(uid)))),
            acl,
        }
    }

    pub fn operator(&self, uid: u32) -> Option<Caller> {
        self.operators.iter().find(|(own, _)| *own == uid).map(|(_, caller)| caller.clone())
    }

    pub fn has_guests(&self) -> bool {
        !self.acl.is_empty()
    }

    /// A user whom `publisher_acl` grants anything. The look-up may block.
    pub fn guest(&self, uid: u32) -> Option<Caller> {
        let name = user::name_of(uid);
        let grants = self.acl.grants(&name, &user::group_names(uid));
        (!grants.is_empty()).then(|| Caller::guest(name, grants))
    }
}

impl Caller {
    pub fn operator(name: &str) -> Self {
        Self { name: name.into(), grants: None }
    }

    pub fn guest(name: String, grants: Vec<Grant>) -> Self {
        Self { name: name.into(), grants: Some(grants.into()) }
    }

    /// `None` for an operator.
    pub fn guest_name(&self) -> Option<&str> {
        self.grants.as_ref().map(|_| &*self.name)
    }

    /// Anyone can set `SUDO_USER`, so only an operator is believed.
    pub fn through_sudo(&self, user: &str) -> Self {
        if self.grants.is_some() || user.is_empty() || *user == *self.name {
            return self.clone();
        }
        let plain: String = user.chars().filter(|c| !c.is_control()).take(64).collect();
        Self::operator(&format!("sudo_{plain}"))
    }

    /// The one list of what a guest may ask at all. What it names is checked as well.
    pub fn may_ask(&self, request: &Body) -> bool {
        let Some(grants) = &self.grants else { return true };
        match request {
            Body::Submit(_)
            | Body::PreviewTarget(_)
            | Body::CancelJob(_)
            | Body::Follow(_)
            | Body::GetJob(_)
            | Body::ListJobs(_)
            | Body::ListRuns(_)
            | Body::ReadOutput(_)
            | Body::ListMinions(_)
            | Body::GetInfo(_) => true,
            Body::UseParcel(_) => grants.iter().any(|grant| {
                ["cp.receive", "cp.collect"]
                    .into_iter()
                    .any(|function| grants_function(grant, function))
            }),
            Body::ChangeKeys(_)
            | Body::CreateToken(_)
            | Body::RevokeToken(_)
            | Body::ReadBackup(_)
            | Body::ReadEvents(_) => false,
        }
    }

    fn has(&self, wanted: impl Fn(&Grant) -> bool) -> bool {
        self.grants.as_ref().is_none_or(|grants| grants.iter().any(wanted))
    }

    pub fn may_call(&self, function: &str, minion: &impl Subject) -> bool {
        self.has(|grant| grants_function(grant, function) && grants_minion(grant, minion))
    }

    pub fn may_see(&self, minion: &impl Subject) -> bool {
        self.has(|grant| grants_minion(grant, minion))
    }

    pub fn may_read_jobs_of(&self, user: &str) -> bool {
        *self.name == *user || self.has(|grant| matches!(grant, Grant::AllJobs))
    }

    pub fn may_cancel_jobs_of(&self, user: &str) -> bool {
        *self.name == *user || self.grants.is_none()
    }
}

fn grants_function(grant: &Grant, function: &str) -> bool {
    matches!(grant, Grant::Call { functions, .. } if functions.matches(function).unwrap_or(false))
}

fn grants_minion(grant: &Grant, minion: &impl Subject) -> bool {
    matches!(grant, Grant::Call { minions, .. } if minions.matches(minion).unwrap_or(false))
}
