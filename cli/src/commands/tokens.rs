//! `brine token`: creates, lists and revokes the tokens of the HTTP API.

use brine_config::MasterConfig;
use brine_frontend::records;
use brine_messages::duration::{millis, now_ms, show_time};
use brine_messages::v1::api_token::Scope;
use brine_messages::v1::{ApiToken, CreateApiToken};
use brine_proto::client::Client;
use serde_json::json;

use crate::args::{CreateArgs, TokenAction};
use crate::display;
use crate::failure::Failure;

pub async fn run(
    client: &mut Client,
    config: &MasterConfig,
    action: TokenAction,
) -> Result<(), Failure> {
    match action {
        TokenAction::Create(args) => create(client, config, args).await,
        TokenAction::List(format) => {
            let row = |token: &ApiToken| {
                let past = if token.expires_at_ms <= now_ms() { " (expired)" } else { "" };
                let expires = show_time(token.expires_at_ms) + past;
                [token.name.clone(), expires, token.created_by.clone(), access(token)]
            };
            let record = |token: &ApiToken| json!(records::Token::from(token.clone()));
            let headings = ["NAME", "EXPIRES", "MADE BY", "ACCESS"];
            Ok(display::listing(format.out, &client.api_tokens().await?, headings, row, record)?)
        }
        TokenAction::Revoke { name } => {
            let token = client.revoke_api_token(&name).await?;
            Ok(display::print(&format!("The token {} is revoked.\n", token.name))?)
        }
    }
}

fn access(token: &ApiToken) -> String {
    match token.scope() {
        Scope::Full => "full".into(),
        Scope::ReadOnly => "read-only".into(),
        Scope::PublisherAcl => "as publisher_acl grants".into(),
        Scope::Rules | Scope::Default => token.rules.join("; "),
    }
}

async fn create(
    client: &mut Client,
    config: &MasterConfig,
    args: CreateArgs,
) -> Result<(), Failure> {
    let scope = match args {
        CreateArgs { read_only: true, .. } => Scope::ReadOnly,
        CreateArgs { full: true, .. } => Scope::Full,
        _ if args.allow.is_empty() => Scope::Default,
        _ => Scope::Rules,
    };
    let name = args.name;
    let rules = args.allow;
    let lifetime_ms = millis(args.expires);
    let create = CreateApiToken { name, scope: scope.into(), rules, lifetime_ms };
    let token = client.create_api_token(create).await?;
    display::print(&format!("{}\n", token.secret))?;
    display::note(&format!(
        "This is the token {}, and it is not shown again. It expires at {}. Access: {}.",
        token.name,
        show_time(token.expires_at_ms),
        access(&token)
    ));
    match client.info().await?.http_url.as_str() {
        "" if config.http.is_some() => {
            display::note("warning: restart the master, so that it serves HTTP")
        }
        "" => display::note(
            "warning: the master serves no HTTP: put `http: {listen: HOST:PORT}` in its config",
        ),
        url => display::note(&format!("The API and the dashboard are at {url}/")),
    }
    Ok(())
}
