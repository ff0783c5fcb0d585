//! `cp.*`: files from and to the master.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use brine_exec::master::client::MasterClient;
use brine_exec::master::fetch;
use brine_exec::master::streams::{Download, Upload};
use brine_fileserver::parcel;
use brine_messages::limits::PIECE;
use brine_messages::v1::{UseParcel, worker_request};
use brine_module_api::types::{HostPath, Words};
use brine_module_api::{Prepared, in_worker};
use brine_sys::files::{self, At, FileError};
use brine_sys::paths::{Access, Links, ResolvedPath};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

#[derive(Deserialize, JsonSchema)]
pub struct CacheFile {
    /// `salt://PATH`
    path: String,
    /// The environment of `file_roots`. Default `base`.
    saltenv: Option<String>,
}

pub fn cache_file(CacheFile { path, saltenv }: CacheFile) -> Result<Prepared, String> {
    let name = fetch::parse(&path, saltenv.as_deref())?;
    in_worker(move |executor| {
        let path = fetch::cache(executor.minion(), &name)?.path;
        // Whoever gets the path does not check the file, as the minion would.
        fs::File::open(&path).and_then(|file| file.sync_all()).at("sync", &path)?;
        files::sync_parent(&path)?;
        Ok(text(&path).into())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct GetFile {
    /// `salt://PATH`
    path: String,
    /// The file to write, or a folder for it. A file that is there keeps its owner and mode.
    dest: HostPath,
    /// The environment of `file_roots`. Default `base`.
    saltenv: Option<String>,
    /// Make the folders on the way.
    #[serde(default)]
    makedirs: bool,
}

pub fn get_file(args: GetFile) -> Result<Prepared, String> {
    let name = fetch::parse(&args.path, args.saltenv.as_deref())?;
    in_worker(move |executor| {
        let (cached, mut dest) =
            (fetch::cache(executor.minion(), &name)?.path, args.dest.resolve()?);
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
    /// The environment of `file_roots`. Default `base`.
    saltenv: Option<String>,
    /// Only the paths that start with this.
    #[serde(default)]
    prefix: String,
}

impl Listing {
    fn of(self, folders: bool) -> Result<Prepared, String> {
        in_worker(move |executor| {
            let entries = fetch::list(
                executor.minion(),
                self.saltenv.as_deref().unwrap_or("base"),
                self.prefix.trim_matches('/'),
            )?;
            Ok(entries
                .into_iter()
                .filter(|entry| entry.is_folder == folders)
                .map(|entry| entry.path)
                .collect())
        })
    }
}

pub fn list_master(listing: Listing) -> Result<Prepared, String> {
    listing.of(false)
}

pub fn list_master_dirs(listing: Listing) -> Result<Prepared, String> {
    listing.of(true)
}

#[derive(Deserialize, JsonSchema)]
pub struct Receive {
    /// A folder, or the new name of a lone file.
    dest: HostPath,
    /// The parcel that the master holds.
    parcel: String,
    /// Its size in bytes.
    size: u64,
    /// It holds one file and no more.
    #[serde(default)]
    lone_file: bool,
}

pub fn receive(Receive { dest, parcel, size, lone_file }: Receive) -> Result<Prepared, String> {
    in_worker(move |executor| {
        let ask = |offset| {
            worker_request::Body::UseParcel(UseParcel {
                parcel: format!("{parcel:.128}"),
                offset,
                ..Default::default()
            })
        };
        let (mut download, path) =
            (Download::new(MasterClient::open(executor.minion())?, size, ask), dest.resolve()?);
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
    /// Every positional argument: the absolute paths of files and folders, which may be globs.
    paths: Words,
    /// The parcel in which the master holds them.
    parcel: String,
}

pub fn collect(Collect { paths: Words(paths), parcel }: Collect) -> Result<Prepared, String> {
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

/// As in a shell, a glob that matches nothing stands for itself. Unlike there, and in the `glob`
/// crate's own walk, a folder that cannot be read is an error, and no name is passed over.
fn expand(path: PathBuf) -> Result<Vec<PathBuf>, FileError> {
    if path.exists() {
        return Ok(vec![path]);
    }
    let mut matches = vec![PathBuf::new()];
    // Not by components, which would lose the meaning of a `/` or a `/.` at the end.
    for name in text(&path).split('/') {
        let mut next = Vec::new();
        for folder in &matches {
            next.extend(matches_in(&Path::new("/").join(folder), name)?);
        }
        matches = next;
    }
    Ok(if matches.is_empty() { vec![path] } else { matches })
}

/// `**` stands for the folder and every folder under it.
fn matches_in(folder: &Path, name: &str) -> Result<Vec<PathBuf>, FileError> {
    let is_absent = |error: &io::Error| {
        matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
    };
    let pattern = glob::Pattern::new(name).ok().filter(|_| name.contains(['*', '?', '[']));
    let Some(pattern) = pattern else {
        let path = folder.join(name);
        return match fs::symlink_metadata(&path) {
            Err(error) if is_absent(&error) => Ok(Vec::new()),
            found => found.at("look at", &path).map(|_| vec![path]),
        };
    };
    let entries = match fs::read_dir(folder) {
        Err(error) if is_absent(&error) => return Ok(Vec::new()),
        entries => entries.at("list", folder)?,
    };
    let mut matches = Vec::from_iter((name == "**").then(|| folder.to_owned()));
    for entry in entries {
        let entry = entry.at("list", folder)?;
        match name {
            "**" if entry.file_type().at("list", folder)?.is_dir() => {
                matches.extend(matches_in(&entry.path(), name)?);
            }
            "**" => {}
            _ if pattern.matches(&entry.file_name().to_string_lossy()) => {
                matches.push(entry.path())
            }
            _ => {}
        }
    }
    matches.sort();
    Ok(matches)
}
