//! Who a client is, and what it may do.
//!
//! An *operator* is root, the master's own user, or a token with full access. A *guest* has only
//! the grants of `publisher_acl`, or of its token's rules.

use std::sync::Arc;

use brine_config::{Acl, Grant};
use brine_messages::functions;
use brine_messages::v1::request::Body;
use brine_sls::target::Subject;
use brine_sys::user;

#[derive(Clone)]
pub struct Caller {
    /// The user name that jobs and logs record.
    pub name: Arc<str>,
    rights: Rights,
    /// The caller has come over HTTP, with a token.
    is_remote: bool,
}

#[derive(Clone)]
pub enum Rights {
    /// An operator's rights.
    All,
    /// To see all that an operator sees, and change nothing.
    Reading,
    /// A guest's rights.
    Granted(Arc<[Grant]>),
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

    /// The caller for a user to whom `publisher_acl` grants anything. The look-up may block.
    pub fn guest(&self, uid: u32) -> Option<Caller> {
        let name = user::name_of(uid);
        let grants = self.acl.grants(&name, &user::group_names(uid));
        (!grants.is_empty()).then(|| Caller::guest(name, grants))
    }
}

impl Caller {
    pub fn operator(name: &str) -> Self {
        Self { name: name.into(), rights: Rights::All, is_remote: false }
    }

    pub fn guest(name: String, grants: Vec<Grant>) -> Self {
        Self { name: name.into(), rights: Rights::Granted(grants.into()), is_remote: false }
    }

    pub fn remote(name: &str, rights: Rights) -> Self {
        Self { name: name.into(), rights, is_remote: true }
    }

    fn is_operator(&self) -> bool {
        matches!(self.rights, Rights::All)
    }

    /// The caller's name, or `None` for an operator.
    pub fn guest_name(&self) -> Option<&str> {
        (!self.is_operator()).then_some(&*self.name)
    }

    /// Names the source of the caller's limits, for an error message.
    pub fn limits(&self) -> &'static str {
        if self.is_remote { "its token" } else { "publisher_acl" }
    }

    /// The caller under the name `sudo_USER`. Anyone can set `SUDO_USER`, so only an operator is
    /// believed.
    pub fn through_sudo(&self, user: &str) -> Self {
        if !self.is_operator() || user.is_empty() || *user == *self.name {
            return self.clone();
        }
        let plain: String = user.chars().filter(|c| !c.is_control()).take(64).collect();
        Self::operator(&format!("sudo_{plain}"))
    }

    /// Whether the caller may make this kind of request at all. The jobs and minions that the
    /// request names are checked later.
    pub fn may_request(&self, request: &Body) -> bool {
        match request {
            Body::PreviewTarget(_)
            | Body::PlanRetry(_)
            | Body::Follow(_)
            | Body::GetJob(_)
            | Body::ListJobs(_)
            | Body::ListRuns(_)
            | Body::ReadOutput(_)
            | Body::ListMinions(_)
            | Body::GetMinion(_)
            | Body::GetInfo(_) => true,
            Body::Submit(_) | Body::CancelJob(_) => !matches!(self.rights, Rights::Reading),
            Body::ChangeKeys(_) | Body::DeleteJob(_) => self.is_operator(),
            Body::ReadEvents(_) => self.is_operator() || self.is_remote,
            Body::UseParcel(_) => {
                let copies = |grant: &Grant| {
                    functions::WITH_PARCEL.iter().any(|name| grants_function(grant, name))
                };
                !self.is_remote && self.has(copies)
            }
            Body::CreateToken(_)
            | Body::RevokeToken(_)
            | Body::CreateApiToken(_)
            | Body::ListApiTokens(_)
            | Body::RevokeApiToken(_)
            | Body::ReadBackup(_) => self.is_operator() && !self.is_remote,
        }
    }

    fn has(&self, wanted: impl Fn(&Grant) -> bool) -> bool {
        match &self.rights {
            Rights::Granted(grants) => grants.iter().any(wanted),
            _ => self.is_operator(),
        }
    }

    pub fn sees_all(&self) -> bool {
        !matches!(self.rights, Rights::Granted(_))
    }

    pub fn may_call(&self, function: &str, minion: &impl Subject) -> bool {
        self.has(|grant| grants_function(grant, function) && grants_minion(grant, minion))
    }

    pub fn may_see(&self, minion: &impl Subject) -> bool {
        self.sees_all() || self.has(|grant| grants_minion(grant, minion))
    }

    pub fn may_read_jobs_of(&self, user: &str) -> bool {
        *self.name == *user || self.sees_all_jobs()
    }

    pub fn sees_all_jobs(&self) -> bool {
        self.sees_all() || self.has(|grant| matches!(grant, Grant::AllJobs))
    }

    /// Whether the caller may see the unmasked pillar of this user's jobs, and retry them with
    /// their secret arguments. A read-only token has submitted nothing, whatever its name is.
    pub fn may_use_secrets_of(&self, user: &str) -> bool {
        self.is_operator() || (*self.name == *user && !matches!(self.rights, Rights::Reading))
    }

    pub fn may_cancel_jobs_of(&self, user: &str) -> bool {
        *self.name == *user || self.is_operator()
    }
}

fn grants_function(grant: &Grant, function: &str) -> bool {
    matches!(grant, Grant::Call { functions, .. } if functions.matches(function).unwrap_or(false))
}

fn grants_minion(grant: &Grant, minion: &impl Subject) -> bool {
    matches!(grant, Grant::Call { minions, .. } if minions.matches(minion).unwrap_or(false))
}
