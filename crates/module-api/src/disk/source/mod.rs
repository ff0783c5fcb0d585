//! Where a file's contents come from: the master, the host itself, or a URL.

mod hash;
mod hash_file;
mod template;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use brine_exec::master::fetch;
use brine_exec::web;
use brine_messages::limits::PIECE;
use brine_messages::v1::{FileFacts, FileName};
use brine_sls::python;
use brine_sys::files::{self, At};
use brine_sys::paths::AtomicFile;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{Content, Links, text};
use crate::arguments::{Mode, yes};
use crate::disk;
use crate::state::plan::{Result, missing_prerequisite};
use crate::state::scope::Scope;
use hash::SourceHash;
pub use template::Template;

/// The URLs or paths of a `source` argument, each with its own hash if it is written as
/// `URL: HASH`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
pub struct Sources(#[schemars(with = "Json")] pub Vec<(String, Option<String>)>);

impl TryFrom<Json> for Sources {
    type Error = &'static str;

    fn try_from(value: Json) -> std::result::Result<Self, Self::Error> {
        let read = |item: Json| match item {
            Json::String(url) => Some((url, None)),
            Json::Object(map) if map.len() == 1 => {
                map.into_iter().next().map(|(url, hash)| (url, Some(python::text(&hash))))
            }
            _ => None,
        };
        let is_known = |(url, _): &(String, _)| {
            ["salt://", "file://", "http://", "https://", "/"]
                .iter()
                .any(|start| url.starts_with(start))
        };
        let items = if let Json::Array(items) = value { items } else { vec![value] };
        let sources =
            items.into_iter().filter(|item| item != "").map(|item| read(item).filter(is_known));
        sources
            .collect::<Option<_>>()
            .map(Self)
            .ok_or("write salt://PATH, an absolute path, an http or https URL, or a list of them")
    }
}

/// The `source` argument of a state, with the arguments that say how to verify it.
#[derive(Deserialize, JsonSchema)]
pub struct Source {
    /// Where the file comes from: `salt://PATH`, an absolute path on the host, or an
    /// `http` or `https` URL. Of a list, the first that exists is used.
    #[serde(default)]
    pub source: Sources,
    /// The checksum that `source` must have: an MD5, SHA-1, SHA-256, SHA-384 or SHA-512 sum in hex,
    /// or the path or URL of a file of checksums. An `http` or `https` source needs one, unless
    /// `skip_verify` is true.
    source_hash: Option<String>,
    /// The name to look up if `source_hash` is a file of checksums, with any folders that it has
    /// there. Default: the name of `source`, or else the state's `name`.
    source_hash_name: Option<String>,
    /// Verify no checksum, and accept a URL that has no `source_hash`. The URL is then downloaded
    /// in every run. Default false.
    #[serde(default)]
    skip_verify: bool,
    /// Check the certificate of an `https` server. Default true.
    #[serde(default = "yes")]
    verify_ssl: bool,
}

enum Location {
    Master(FileName, FileFacts),
    Local(PathBuf),
    Web { verify_ssl: bool },
}

/// A source that exists, as far as can be told without fetching it.
pub struct ResolvedSource {
    pub url: String,
    location: Location,
    /// The checksum that the SLS demands.
    expected: Option<SourceHash>,
}

impl Source {
    pub fn is_given(&self) -> bool {
        !self.source.0.is_empty()
    }

    /// Checks that a URL has a checksum. Only the first source of a list is checked, as the others
    /// may never be used.
    pub fn check(&self) -> std::result::Result<(), String> {
        let has_sum =
            self.skip_verify || self.source_hash.as_ref().is_some_and(|hash| !hash.is_empty());
        match self.source.0.first() {
            Some((url, None)) if url.starts_with("http") && !has_sum => {
                Err("a URL needs a source_hash, or else `skip_verify: True`".into())
            }
            _ => Ok(()),
        }
    }

    /// A source that is not verified, even if it is a URL of the web.
    pub fn plain(url: &str) -> Self {
        let source = Sources(vec![(url.into(), None)]);
        Self {
            source,
            source_hash: None,
            source_hash_name: None,
            skip_verify: true,
            verify_ssl: true,
        }
    }

    /// A source for an argument that has no `source_hash`, and so may not be a URL of the web.
    pub fn strict(url: &str) -> Self {
        Self { skip_verify: false, ..Self::plain(url) }
    }

    /// Returns the first source that exists.
    pub fn find(&self, scope: &Scope) -> Result<ResolvedSource> {
        let mut download_errors = String::new();
        for (index, (url, own_hash)) in self.source.0.iter().enumerate() {
            let Some(location) = self.locate(scope, url)? else { continue };
            let is_web = matches!(location, Location::Web { .. });
            let mut found = ResolvedSource { url: url.clone(), location, expected: None };
            let hash = own_hash.as_ref().or(self.source_hash.as_ref());
            match hash.filter(|hash| !hash.is_empty() && !self.skip_verify) {
                Some(hash) => found.expected = Some(self.expected_hash(scope, hash, &found)?),
                None if is_web && !self.skip_verify => {
                    let url = found.shown();
                    return Err(
                        format!("{url} needs a source_hash, or else `skip_verify: True`.").into()
                    );
                }
                None => {}
            }
            // Only a download tells whether a URL exists. That matters if another source could be
            // tried.
            let is_last = index + 1 == self.source.0.len();
            if is_web
                && !is_last
                && let Err(error) = found.open(scope)
            {
                download_errors += &format!(" {}", error.reason);
                continue;
            }
            return Ok(found);
        }
        let urls: Vec<String> = self.source.0.iter().map(|(url, _)| shown(url)).collect();
        let reason = format!(
            "Source file {} not found in saltenv '{}'.{download_errors}",
            urls.join(" or "),
            scope.saltenv
        );
        // An earlier state could provide a local file or a URL, but not a file of the master's.
        if urls.iter().all(|url| url.starts_with("salt://")) {
            Err(reason.into())
        } else {
            Err(missing_prerequisite(reason))
        }
    }

    /// `None` if the master or the host has no such file. A URL of the web is taken to exist.
    fn locate(&self, scope: &Scope, url: &str) -> Result<Option<Location>> {
        if url.starts_with("salt://") {
            let name = fetch::parse(url, Some(scope.saltenv))?;
            let facts = scope.run.prefetch.borrow_mut().find(scope.executor.minion(), &name)?;
            return Ok(facts.map(|facts| Location::Master(name, facts)));
        }
        let local = Path::new(url.strip_prefix("file://").unwrap_or(url));
        if local.is_absolute() {
            return Ok(disk::metadata(local, Links::Follow)?.map(|_| Location::Local(local.into())));
        }
        Ok(Some(Location::Web { verify_ssl: self.verify_ssl }))
    }

    /// Reads a `source_hash`, which is a checksum itself or names a file of checksums.
    fn expected_hash(
        &self,
        scope: &Scope,
        hash: &str,
        source: &ResolvedSource,
    ) -> Result<SourceHash> {
        if !hash.contains('/') {
            return Ok(SourceHash::parse(hash).ok_or(
                "The source_hash is not an MD5, SHA-1, SHA-256, SHA-384 or SHA-512 sum in hex.",
            )?);
        }
        let list = Self { verify_ssl: self.verify_ssl, ..Self::plain(hash) }.find(scope)?;
        let shown = source.shown();
        let source_path = match source.location {
            Location::Web { .. } => percent_decode_str(&shown).decode_utf8_lossy(),
            _ => shown.as_str().into(),
        };
        let given = self.source_hash_name.as_deref().filter(|name| !name.is_empty());
        let defaults = [&*source_path, &scope.chunk.name];
        Ok(hash_file::find(&list.text(scope)?, given, &defaults).map_err(|error| {
            format!(
                "{} {error}: set source_hash_name to the name as it stands there.",
                list.shown()
            )
        })?)
    }
}

/// The URL without its user, password and query, any of which may be secret.
pub fn without_secrets(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.into(),
    }
}

/// A source as messages show it. Only a URL of the web can hold credentials: in any other source,
/// `?` and `@` may be part of a file's name.
fn shown(url: &str) -> String {
    if url.starts_with("http") {
        without_secrets(url)
    } else {
        url.split("?saltenv=").take(1).collect()
    }
}

impl ResolvedSource {
    /// Finds a file from the master's listing. It takes no URL, as a listed name may hold
    /// characters that have a meaning in one.
    pub fn on_master(scope: &Scope, name: &FileName) -> Result<Option<Self>> {
        let facts = scope.run.prefetch.borrow_mut().find(scope.executor.minion(), name)?;
        Ok(facts.map(|facts| Self {
            url: format!("salt://{}?saltenv={}", name.path, name.saltenv),
            location: Location::Master(name.clone(), facts),
            expected: None,
        }))
    }

    /// The source as messages show it, without credentials.
    pub fn shown(&self) -> String {
        shown(&self.url)
    }

    pub fn local_path(&self) -> Option<&Path> {
        match &self.location {
            Location::Local(path) => Some(path),
            _ => None,
        }
    }

    /// The source's checksum, if that is known without fetching the file.
    pub fn known_hash(&self) -> Option<SourceHash> {
        match &self.location {
            Location::Master(_, facts) if self.expected.is_none() => {
                Some(SourceHash(hex::encode(&facts.sha256)))
            }
            _ => self.expected.clone(),
        }
    }

    /// The source's own mode, for `mode: keep`.
    pub fn mode(&self) -> Result<Mode> {
        let mode = match &self.location {
            Location::Master(_, facts) => facts.mode,
            Location::Local(path) => disk::metadata(path, Links::Follow)?
                .and_then(|metadata| disk::Access::of(&metadata).mode),
            Location::Web { .. } => None,
        };
        Ok(Mode(mode.ok_or("A URL has no mode to keep.")?))
    }

    /// What to put in the file `target`. Nothing is fetched if `target` already has the source's
    /// checksum.
    pub fn content_for(&self, scope: &Scope, target: &Path, links: Links) -> Result<Content> {
        let is_file = disk::metadata(target, links)?.is_some_and(|metadata| metadata.is_file());
        if is_file
            && let Some(hash) = self.known_hash()
            && hash.matches_file(target)?
        {
            return Ok(Content::Any);
        }
        if let Location::Master(name, facts) = &self.location
            && self.expected.is_none()
            && let Some(large) = fetch::LargeFile::of(scope.executor.minion(), name, facts)
        {
            return Ok(Content::Large(large.into()));
        }
        self.fetch(scope).map(Content::File)
    }

    /// Whether the source has a NUL byte near its start.
    pub fn is_binary(&self, scope: &Scope) -> Result<bool> {
        let mut start = Vec::new();
        self.open(scope)?
            .take(PIECE as u64)
            .read_to_end(&mut start)
            .at("read", self.shown().as_ref())?;
        Ok(start.contains(&0))
    }

    pub fn text(&self, scope: &Scope) -> Result<String> {
        text::decode(self.open(scope)?, self.shown().as_ref())
    }

    pub fn open(&self, scope: &Scope) -> Result<File> {
        disk::open(&self.fetch(scope)?)
    }

    /// Fetches the source if need be, and verifies its checksum. Returns its path on this host,
    /// which may be in the cache.
    pub fn fetch(&self, scope: &Scope) -> Result<PathBuf> {
        let minion = scope.executor.minion();
        let path = match &self.location {
            Location::Master(name, facts) => fetch::cache_known(minion, name, facts)?,
            Location::Local(path) => path.clone(),
            Location::Web { verify_ssl } => {
                let path = fetch::place_in_cache(minion, "", &self.url);
                if let Some(expected) = &self.expected
                    && expected.matches_file(&path)?
                {
                    return Ok(path);
                }
                self.download(&path, *verify_ssl)?;
                fetch::prune(minion);
                path
            }
        };
        if let Some(expected) = &self.expected
            && !expected.matches_file(&path)?
        {
            let actual = expected.compute_same_kind(disk::open(&path)?).at("read", &path)?;
            let reason = format!(
                "The checksum of {} is {}, and not {} as source_hash says.",
                self.shown(),
                actual.0,
                expected.0
            );
            return Err(reason.into());
        }
        Ok(path)
    }

    fn download(&self, path: &Path, verify_ssl: bool) -> Result<()> {
        let mut body = web::download(&self.url, verify_ssl)
            .map_err(|error| format!("{} cannot be fetched: {error}.", self.shown()))?;
        files::create_private_dir(path.parent().unwrap_or(path))?;
        AtomicFile::at(path)
            .and_then(|atomic_file| {
                atomic_file.write(0o600, |mut file| io::copy(&mut body, &mut file))
            })
            .at("fetch", self.shown().as_ref())?;
        Ok(())
    }
}
