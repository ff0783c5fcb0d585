//! `brine cp`. The files are stored on the master, in a parcel, so that a copy goes on without the
//! CLI as any other job does.

use std::path::{Path, PathBuf};

use brine_fileserver::parcel;
use brine_messages::functions;
use brine_messages::v1::error::Kind;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{Entry, Status, Submit};
use brine_proto::client::{Client, ClientError};
use serde_json::{Value as Json, json};

use super::ctrl_c::CtrlC;
use super::follow::Transfer;
use super::job;
use super::transfer::{Collection, parcel_request, upload};
use crate::args::CpArgs;
use crate::failure::{Exit, Failure};

pub async fn run(client: &mut Client, args: &CpArgs) -> Result<(), Failure> {
    let target = args.sending.targeting.target(&args.target)?;
    if args.sending.targeting.preview_target {
        return job::preview(client, &target, args.sending.format.out).await;
    }
    let (sources, dest) = check_paths(args)?;
    client.preview(&target).await?;

    let function = if args.from { functions::COLLECT_PARCEL } else { functions::RECEIVE_PARCEL };
    let mut submit = Submit { target: Some(target), ..Submit::new("", function, [""; 0]) };
    let id = submit.request_id.clone();
    let ctrl_c = CtrlC::catch()?;
    ctrl_c.set_message("Nothing was sent to any minion.".into());
    client.use_parcel(parcel_request(&id, Action::Create, "")).await?;
    let collection = Collection { parcel: id.clone(), folder: dest.into() };
    let copy = async {
        let (transfer, kwargs) = if args.from {
            (Transfer::FromMinions(&collection), json!({"paths": sources, "parcel": id}))
        } else {
            let size = upload(client, &id, sources.into()).await?;
            let lone_file = matches!(sources, [source] if source.is_file());
            (
                Transfer::ToMinions(size),
                json!({"dest": dest, "parcel": id, "size": size, "lone_file": lone_file}),
            )
        };
        let entry = |(key, value): (&String, &Json)| Entry {
            key: key.clone(),
            value: Some(value.clone().into()),
        };
        submit.call.get_or_insert_default().kwargs =
            kwargs.as_object().into_iter().flatten().map(entry).collect();
        let jid = job::send(client, submit, &args.sending, &ctrl_c).await?;
        match args.detach {
            true => job::print_jid(&jid),
            false => {
                job::follower(&args.sending, false, Some(transfer))
                    .attach(client, &jid, &ctrl_c)
                    .await
            }
        }
    };
    let result = copy.await;
    let is_master_away = result.as_ref().is_err_and(|failure| failure.exit == Exit::MasterAway);
    let is_detached = args.detach && result.is_ok();
    if !is_master_away && !is_detached {
        delete_unused_parcel(client, &id).await;
    }
    result
}

/// Checks the paths on the command line, and returns the sources and the destination.
fn check_paths(args: &CpArgs) -> Result<(&[PathBuf], &Path), Failure> {
    let Some((dest, sources @ [_, ..])) = args.paths.split_last() else {
        return Err(Failure::usage(
            "the destination is missing: write brine cp TARGET SOURCE… DEST",
        ));
    };
    if sources.iter().any(|source| source.starts_with("salt://")) {
        return Err(Failure::usage("for a salt:// file, use brine TARGET cp.get_file SOURCE DEST"));
    }
    let remote = if args.from { sources } else { std::slice::from_ref(dest) };
    if let Some(path) =
        remote.iter().find(|path| !path.to_str().is_some_and(|path| path.starts_with(['/', '~'])))
    {
        return Err(Failure::usage(format!(
            "{} is on the minions, so write it as an absolute path",
            path.display()
        )));
    }
    if args.from {
        brine_sys::paths::ResolvedPath::make_folders(dest, Default::default())
            .map_err(|error| Failure::usage(format!("{}: {error}", dest.display())))?;
    } else {
        parcel::names(sources).map_err(Failure::usage)?;
    }
    Ok((sources, dest))
}

/// Deletes the parcel, unless its job is still going. In that case the master deletes it later.
async fn delete_unused_parcel(client: &mut Client, id: &str) {
    let is_over = match client.job(id).await {
        Ok(job) => job.count(Status::is_open) == 0,
        Err(error) => matches!(error, ClientError::Refused(why) if why.kind() == Kind::NotFound),
    };
    if is_over {
        let _ = client.use_parcel(parcel_request(id, Action::Delete, "")).await;
    }
}
