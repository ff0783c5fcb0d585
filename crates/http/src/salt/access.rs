//! salt-api's routes for signing in. The password is a Brine token, and the response returns that
//! same token: no session is created.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::response::IntoResponse;
use brine_messages::v1::api_token::Scope;
use serde_json::{Value, json};

use super::Result;
use super::body::{self, Fields};
use crate::app::App;
use crate::error::{Code, Error};
use crate::limits::MAX_ANONYMOUS_BODY;
use crate::session::Session;

/// The token's secret, from the field `token` or `password`. `username` and `eauth` are not
/// checked.
pub fn secret(fields: &Fields) -> Result<&str> {
    let missing =
        "give a token as the `password`: `brine token create NAME` on the master makes one";
    let secret = ["token", "password"].into_iter().find_map(|name| fields.get(name)?.as_str());
    Ok(secret.map(str::trim).ok_or_else(|| Error::new(Code::NoToken, missing))?)
}

/// Returns the token's secret, and salt-api's description of the token. The token's name is put
/// under `user_field`, which differs between the routes.
async fn sign_in(app: &Arc<App>, request: Request, user_field: &str) -> Result<(String, Value)> {
    let fields = body::read(request, MAX_ANONYMOUS_BODY).await?.swap_remove(0);
    let secret = secret(&fields)?;
    let token = Session::open(app, secret)?.token;
    let perms = match token.scope() {
        Scope::Full => json!([".*", "@jobs", "@runner"]),
        Scope::ReadOnly => json!(["@jobs"]),
        _ => json!(token.rules),
    };
    let grant = json!({
        "token": secret,
        "expire": token.expires_at_ms as f64 / 1000.0,
        "start": token.created_at_ms as f64 / 1000.0,
        user_field: token.name,
        "eauth": fields.get("eauth"),
        "perms": perms,
    });
    Ok((secret.into(), grant))
}

/// `GET /login`.
pub async fn invite() -> Json<Value> {
    Json(json!({"status": null, "return": "Please log in"}))
}

pub async fn login(State(app): State<Arc<App>>, request: Request) -> Result<impl IntoResponse> {
    let (secret, grant) = sign_in(&app, request, "user").await?;
    Ok(([("x-auth-token", secret)], Json(json!({"return": [grant]}))))
}

pub async fn token(State(app): State<Arc<App>>, request: Request) -> Result<Json<Value>> {
    Ok(Json(json!([sign_in(&app, request, "name").await?.1])))
}

pub async fn logout(session: Session) -> Json<Value> {
    let name = session.token.name;
    Json(
        json!({"return": format!("There is no session to end: the token works until `brine token revoke {name}`")}),
    )
}
