//! salt-api's routes `/`, `/run`, `/jobs` and `/minions`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, VARY};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use brine_frontend::salt::{RunnerCall, jobs};
use brine_messages::v1::error::Kind;
use brine_messages::v1::{self, KeyState};
use brine_sls::pattern::Pattern;
use serde_json::{Map, Value, json};

use super::body::{self, Fields};
use super::low::{self, CLIENTS};
use super::{Result, access, clients};
use crate::app::App;
use crate::dashboard;
use crate::error::{Code, Error};
use crate::input::{self, Path};
use crate::limits::{MAX_ANONYMOUS_BODY, MAX_BODY};
use crate::session::Session;

fn returning(values: Vec<Value>) -> Json<Value> {
    Json(Value::from_iter([("return", values)]))
}

/// `GET /`: salt-api's welcome message, or the dashboard for a browser.
pub async fn welcome(headers: HeaderMap) -> Response {
    let accepted = headers.get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let response = match accepted.starts_with("text/html") {
        true => dashboard::page(),
        false => Json(json!({"return": "Welcome", "clients": CLIENTS})).into_response(),
    };
    ([(VARY, "Accept")], response).into_response()
}

struct Lowstate {
    commands: Vec<Fields>,
    is_form: bool,
}

impl Lowstate {
    async fn of(request: Request, max_bytes: usize) -> Result<Self> {
        let is_form = input::media_type(request.headers()).ends_with("urlencoded");
        Ok(Self { commands: body::read(request, max_bytes).await?, is_form })
    }

    async fn execute(self, session: &Session) -> Result<Vec<Value>> {
        let commands = self.commands.into_iter().map(|fields| low::read(fields, self.is_form));
        Ok(clients::execute(session, commands.collect::<crate::error::Result<_>>()?).await?)
    }
}

pub async fn execute(session: Session, request: Request) -> Result<Json<Value>> {
    Ok(returning(Lowstate::of(request, MAX_BODY).await?.execute(&session).await?))
}

/// `POST /run`: like `POST /`, but the token may be in each command and not in a header.
pub async fn run(
    State(app): State<Arc<App>>,
    session: crate::error::Result<Session>,
    request: Request,
) -> Result<Json<Value>> {
    if let Ok(session) = session {
        return execute(session, request).await;
    }
    let lowstate = Lowstate::of(request, MAX_ANONYMOUS_BODY).await?;
    let secrets = lowstate.commands.iter().map(access::secret).collect::<Result<Vec<_>>>()?;
    if secrets.iter().any(|secret| *secret != secrets[0]) {
        return Err(Error::malformed("the commands of one request must have the same token").into());
    }
    let session = Session::open(&app, secrets[0])?;
    Ok(returning(lowstate.execute(&session).await?))
}

pub async fn start(session: Session, request: Request) -> Result<impl IntoResponse> {
    let mut lowstate = Lowstate::of(request, MAX_BODY).await?;
    for fields in &mut lowstate.commands {
        fields.insert("client".into(), "local_async".into());
    }
    let started = lowstate.execute(&session).await?;
    let links = started
        .iter()
        .filter_map(|job| Some(json!({"href": format!("/jobs/{}", job["jid"].as_str()?)})));
    let body = json!({"return": started, "_links": {"jobs": links.collect::<Value>()}});
    Ok((StatusCode::ACCEPTED, Json(body)))
}

pub async fn jobs(session: Session) -> Result<Json<Value>> {
    let _permit = session.permit()?;
    let all = RunnerCall::bind("jobs.list_jobs", &[])?;
    Ok(returning(vec![all.run(&mut session.client(), None, clients::warn).await?]))
}

pub async fn job(session: Session, Path(jid): Path<String>) -> Result<Json<Value>> {
    let _permit = session.permit()?;
    let info = match jobs::list_job(&mut session.client(), &jid).await {
        Err(error) if error.is(Kind::NotFound) => {
            json!({"jid": jid, "Error": error.to_string(), "StartTime": jobs::start_time(&jid), "Result": {}})
        }
        info => info?,
    };
    let results = info["Result"].as_object().into_iter().flatten();
    let returns: Value =
        results.map(|(minion, result)| (minion, result["return"].clone())).collect();
    Ok(Json(Value::from_iter([("info", vec![info]), ("return", vec![returns])])))
}

pub async fn minions(session: Session) -> Result<Json<Value>> {
    some_minions(session, Path("*".into())).await
}

/// `GET /minions/GLOB`: the grains that the master has stored, so no job is sent. As in Salt, a
/// minion that is down has `false`.
pub async fn some_minions(session: Session, Path(glob): Path<String>) -> Result<Json<Value>> {
    let pattern =
        Pattern::glob(&glob).map_err(|error| Error::malformed(format!("in the glob, {error}")))?;
    let _permit = session.permit()?;
    let mut client = session.client();
    let mut all = Map::new();
    for v1::Minion { id, up, key_state, .. } in client.minions().await? {
        if key_state == i32::from(KeyState::Accepted) && pattern.matches(&id).unwrap_or(false) {
            let refusal = || {
                Error::new(
                    Code::NotAllowed,
                    format!("not allowed: the token may not call grains.items on {id}"),
                )
            };
            let grains = client.minion(&id).await?.grains.ok_or_else(refusal)?;
            all.insert(id, if up { grains.into_json() } else { false.into() });
        }
    }
    Ok(returning(vec![all.into()]))
}
