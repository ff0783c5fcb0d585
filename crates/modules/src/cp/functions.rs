//! The `cp` functions, which copy files from and to the master.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

use brine_exec::Executor;
use brine_exec::master::client::MasterClient;
use brine_exec::master::fetch;
use brine_exec::master::streams::{Download, Upload};
use brine_fileserver::parcel;
use brine_messages::limits::PIECE;
use brine_messages::v1::FileName;
use brine_messages::v1::{UseParcel, worker_request};
use brine_module_api::types::{HostPath, VarArgs};
use brine_module_api::{Prepared, in_worker};
use brine_sys::files::{self, At};
use brine_sys::paths::{Access, Links, ResolvedPath};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::globs::expand;

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

#[derive(Deserialize, JsonSchema)]
pub struct CacheFile {
    /// The master's file, as `salt://PATH`.
    path: String,
    /// The environment of `file_roots` that has the file. Default `base`.
    saltenv: Option<String>,
}

/// Templates and modules test for a missing file by the empty text that Salt gives them. For a job
/// it is a failure.
fn is_missing_for_caller(executor: &Executor, name: &FileName) -> brine_exec::Result<bool> {
    Ok(executor.is_nested() && fetch::find(executor.minion(), name)?.is_none())
}

pub fn cache_file(CacheFile { path, saltenv }: CacheFile) -> Result<Prepared, String> {
    let name = fetch::parse(&path, saltenv.as_deref())?;
    in_worker(move |executor| {
        if is_missing_for_caller(executor, &name)? {
            return Ok("".into());
        }
        let path = fetch::cache(executor.minion(), &name)?.path;
        // The minion checks a cached file's hash before each use, but this caller will not. So the
        // file must survive a crash whole.
        File::open(&path).and_then(|file| file.sync_all()).at("sync", &path)?;
        files::sync_parent(&path)?;
        Ok(text(&path).into())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct GetFile {
    /// The master's file, as `salt://PATH`.
    path: String,
    /// The absolute path of the file to write, or of a folder to put it in. An existing file keeps
    /// its owner and mode.
    dest: HostPath,
    /// The environment of `file_roots` that has the file. Default `base`.
    saltenv: Option<String>,
    /// Make the folders on the way. By default a missing folder above `dest` is an error.
    #[serde(default)]
    makedirs: bool,
}

pub fn get_file(args: GetFile) -> Result<Prepared, String> {
    let name = fetch::parse(&args.path, args.saltenv.as_deref())?;
    in_worker(move |executor| {
        if is_missing_for_caller(executor, &name)? {
            return Ok("".into());
        }
        let cached = fetch::cache(executor.minion(), &name)?.path;
        let mut dest = args.dest.resolve()?;
        if args.dest.names_a_folder() || dest.is_dir() {
            dest.extend(cached.file_name());
        }
        match dest.parent().filter(|folder| !folder.exists()) {
            Some(folder) if args.makedirs => {
                drop(ResolvedPath::make_folders(folder, Access::default()).at("create", folder)?)
            }
            Some(folder) => {
                return Err(
                    format!("There is no folder {}: add makedirs=True.", folder.display()).into()
                );
            }
            None => {}
        }
        let mut source = File::open(&cached).at("read", &cached)?;
        ResolvedPath::find(&dest, Links::Keep)
            .and_then(|resolved| {
                resolved.atomic_file()?.write(0o644, |mut file| io::copy(&mut source, &mut file))
            })
            .at("write", &dest)?;
        Ok(text(&dest).into())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Listing {
    /// The environment of `file_roots` to list. Default `base`.
    saltenv: Option<String>,
    /// List only the paths that start with this text. Default: all paths.
    #[serde(default)]
    prefix: String,
}

impl Listing {
    fn prepare(self, lists_folders: bool) -> Result<Prepared, String> {
        in_worker(move |executor| {
            let entries = fetch::list(
                executor.minion(),
                self.saltenv.as_deref().unwrap_or("base"),
                self.prefix.trim_matches('/'),
            )?;
            Ok(entries
                .into_iter()
                .filter(|entry| entry.is_folder == lists_folders)
                .map(|entry| entry.path)
                .collect())
        })
    }
}

pub fn list_master(listing: Listing) -> Result<Prepared, String> {
    listing.prepare(false)
}

pub fn list_master_dirs(listing: Listing) -> Result<Prepared, String> {
    listing.prepare(true)
}

#[derive(Deserialize, JsonSchema)]
pub struct Receive {
    /// The absolute path of the folder to put the files in, or with `lone_file` the file's new
    /// path.
    dest: HostPath,
    /// The id of the parcel: the bundle of files that `brine cp` has put on the master.
    parcel: String,
    /// The parcel's size in bytes.
    size: u64,
    /// The parcel holds a single file, which is written to `dest` itself unless that is a folder or
    /// ends in a slash. Default false.
    #[serde(default)]
    lone_file: bool,
}

pub fn receive(Receive { dest, parcel, size, lone_file }: Receive) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let request = |offset| {
            worker_request::Body::UseParcel(UseParcel {
                parcel: format!("{parcel:.128}"),
                offset,
                ..Default::default()
            })
        };
        let mut download = Download::new(MasterClient::open(executor.minion())?, size, request);
        let path = dest.resolve()?;
        let (folder, name) = match path.parent() {
            Some(folder) if lone_file && !dest.names_a_folder() && !path.is_dir() => {
                (folder, path.file_name())
            }
            _ => (path.as_path(), None),
        };
        let files = parcel::unpack(&mut download, folder, name)
            .map_err(|error| format!("The copy has failed: {error}."))?;
        Ok(files.iter().map(|file| (text(file), true)).collect())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Collect {
    /// The absolute paths of the files and folders to send, as positional arguments. Each may be a
    /// glob.
    paths: VarArgs,
    /// The id of the parcel: the bundle in which the master holds the files for `brine cp --from`.
    parcel: String,
}

pub fn collect(Collect { paths: VarArgs(paths), parcel }: Collect) -> Result<Prepared, String> {
    let paths = paths.into_iter().map(|path| {
        HostPath::try_from(path.clone()).map_err(|error| format!("For {path:.200}, {error}."))
    });
    let paths: Vec<HostPath> = paths.collect::<Result<_, _>>()?;
    in_worker(move |executor| {
        let mut sources = Vec::new();
        for path in paths {
            sources.extend(expand(path.resolve()?)?);
        }
        let mut upload = BufWriter::with_capacity(
            PIECE,
            Upload::new(MasterClient::open(executor.minion())?, format!("{parcel:.128}")),
        );
        parcel::pack(&sources, &mut upload)
            .map_err(|error| format!("The copy has failed: {error}."))?;
        Ok(Json::Bool(true))
    })
}
