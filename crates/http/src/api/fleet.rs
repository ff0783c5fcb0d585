//! The routes for minions and their keys.

use axum::Json;
use brine_frontend::records::{Minion, unless_empty};
use brine_messages::v1::{self, KeyChange, KeyState, ListMinions, Value};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Limit, page_size};
use crate::error::{Code, Error, Result};
use crate::input::{Object, Path, Query};
use crate::session::Session;

const MAX_CHANGES: usize = 1000;

/// One page of minions, and the cursor for the next page if there is one.
async fn page(
    session: &Session,
    after: Option<String>,
    limit: Limit,
    state: Option<KeyState>,
) -> Result<(v1::Minions, Option<String>)> {
    let list = ListMinions {
        after: after.unwrap_or_default(),
        limit: page_size(limit),
        key_state: state.map(i32::from),
    };
    let page = session.client().list_minions(list).await?;
    let next = page.minions.last().filter(|_| page.more).map(|minion| minion.id.clone());
    Ok((page, next))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Page {
    /// The `next` of the previous page.
    after: Option<String>,
    /// The most minions on a page.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
pub struct Minions {
    minions: Vec<Minion>,
    /// The `after` for the next page. Null on the last page.
    next: Option<String>,
    /// True if the token sees only the minions that its rules name, so that there may be others.
    partial: bool,
}

/// List the minions whose keys are accepted, in order of id.
#[utoipa::path(get, path = "/minions", tag = "fleet", params(Page),
    responses((status = OK, description = "One page.", body = Minions)))]
pub async fn list_minions(session: Session, Query(query): Query<Page>) -> Result<Json<Minions>> {
    let (v1::Minions { minions, partial, .. }, next) =
        page(&session, query.after, query.limit, Some(KeyState::Accepted)).await?;
    Ok(Json(Minions { minions: minions.into_iter().map(Minion::from).collect(), next, partial }))
}

#[derive(Serialize, ToSchema)]
pub struct Details {
    #[serde(flatten)]
    minion: Minion,
    key: Key,
    /// The grains as the minion last reported them. Null if the token may not call `grains.items`
    /// on it.
    grains: serde_json::Value,
}

/// Show a minion, with its key and its grains.
#[utoipa::path(get, path = "/minions/{minion}", tag = "fleet", params(("minion" = String, Path)),
    responses((status = OK, description = "The minion.", body = Details)))]
pub async fn show_minion(session: Session, Path(id): Path<String>) -> Result<Json<Details>> {
    let details = session.client().minion(&id).await?;
    let minion = details.minion.unwrap_or_default();
    let grains = details.grains.map(Value::into_json);
    Ok(Json(Details { key: Key::of(&minion), minion: minion.into(), grains: grains.into() }))
}

/// The state of a key. `denied` is a second key that has claimed an id which was already taken.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum State {
    Pending,
    Accepted,
    Rejected,
    Denied,
}

impl From<State> for KeyState {
    fn from(state: State) -> Self {
        match state {
            State::Pending => Self::Pending,
            State::Accepted => Self::Accepted,
            State::Rejected => Self::Rejected,
            State::Denied => Self::Denied,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Key {
    minion: String,
    state: State,
    /// The SHA-256 of the public key.
    fingerprint: String,
    /// Who accepted or rejected the key. Null if a join token or `auto_accept` did.
    changed_by: Option<String>,
    address: Option<String>,
    /// If another host has claimed this id or this key: what happened, and how to fix it.
    conflict: Option<String>,
}

impl Key {
    fn of(minion: &v1::Minion) -> Self {
        Self {
            minion: minion.id.clone(),
            state: match minion.key_state() {
                KeyState::Accepted => State::Accepted,
                KeyState::Rejected => State::Rejected,
                _ => State::Pending,
            },
            fingerprint: minion.fingerprint.clone(),
            changed_by: unless_empty(&minion.key_changed_by),
            address: unless_empty(&minion.address),
            conflict: unless_empty(&minion.conflict),
        }
    }

    fn denied(minion: &v1::Minion) -> Option<Self> {
        let fingerprint = unless_empty(&minion.denied_fingerprint)?;
        Some(Self {
            state: State::Denied,
            fingerprint,
            changed_by: None,
            address: None,
            ..Self::of(minion)
        })
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct KeyPage {
    #[param(inline)]
    state: Option<State>,
    /// The `next` of the previous page.
    after: Option<String>,
    /// The most minion ids on a page. An id may have a denied key too, so there may be more keys.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    limit: Limit,
}

#[derive(Serialize, ToSchema)]
pub struct Keys {
    keys: Vec<Key>,
    /// The `after` for the next page. Null on the last page.
    next: Option<String>,
    /// True if the token sees only the minions that its rules name, so that there may be others.
    partial: bool,
}

/// List keys, in order of minion id.
#[utoipa::path(get, path = "/keys", tag = "fleet", params(KeyPage),
    responses((status = OK, description = "One page.", body = Keys)))]
pub async fn list_keys(session: Session, Query(query): Query<KeyPage>) -> Result<Json<Keys>> {
    let state = query.state.map(KeyState::from);
    let (v1::Minions { minions, partial, .. }, next) =
        page(&session, query.after, query.limit, state).await?;
    let keys =
        minions.iter().flat_map(|minion| [Some(Key::of(minion)), Key::denied(minion)]).flatten();
    let keys = keys.filter(|key| query.state.is_none_or(|state| key.state == state)).collect();
    Ok(Json(Keys { keys, next, partial }))
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum NewState {
    Accepted,
    Rejected,
    Deleted,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Change {
    minion: String,
    /// Only the key with this fingerprint is changed, so that nobody accepts a key that they have
    /// not seen.
    fingerprint: String,
    state: NewState,
    /// The state in which you last saw the key. If someone else has changed it since, it is left as
    /// it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    expected_state: Option<State>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyChanges {
    #[schema(max_items = 1000)]
    changes: Vec<Change>,
}

#[derive(Serialize, ToSchema)]
pub struct Changed {
    changed: Vec<Change>,
}

/// Accept, reject or delete keys.
///
/// If a change names a key that the master does not have, the status is 404, or 409 if the change
/// has an `expected_state`. The other changes are still made.
#[utoipa::path(post, path = "/keys", tag = "fleet", request_body = KeyChanges,
    responses((status = OK, description = "Every change was made.", body = Changed)))]
pub async fn change_keys(
    session: Session,
    Object(KeyChanges { changes }): Object<KeyChanges>,
) -> Result<Json<Changed>> {
    if changes.len() > MAX_CHANGES {
        return Err(Error::malformed(format!("one request may change {MAX_CHANGES} keys at most")));
    }
    let to_message = |change: &Change| KeyChange {
        minion: change.minion.clone(),
        fingerprint: change.fingerprint.clone(),
        state: match change.state {
            NewState::Accepted => KeyState::Accepted,
            NewState::Rejected => KeyState::Rejected,
            NewState::Deleted => KeyState::Absent,
        }
        .into(),
        ..KeyChange::default()
    };
    let expected = |change: &Change| change.expected_state.map(KeyState::from);
    let requested: Vec<_> =
        changes.iter().map(|change| (to_message(change), expected(change))).collect();
    let made = session.client().change_keys_from(&requested).await?;
    let Some((missed, expected)) = requested.iter().find(|(change, _)| !made.contains(change))
    else {
        return Ok(Json(Changed { changed: changes }));
    };
    let count = format!("{} of the {} changes were made", made.len(), requested.len());
    let (code, cause) = match expected {
        Some(_) => (Code::Conflict, "has a key that someone else has changed meanwhile"),
        None => (Code::NotFound, "has no such key that can be changed so"),
    };
    Err(Error::new(code, format!("{:.253} {cause}: list the keys again; {count}", missed.minion)))
}
