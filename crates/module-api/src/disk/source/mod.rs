//! Where a file's contents come from: the master, the host itself, or a URL.

mod sum;
mod sums_file;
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
use sum::Sum;
pub use template::Template;

/// Each with the hash that it may have of its own.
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

#[derive(Deserialize, JsonSchema)]
pub struct Source {
    /// `salt://PATH`, an absolute path, or an `http` or `https` URL. Of a list, the first that exists.
    #[serde(default)]
    pub source: Sources,
    /// Required for a URL: an MD5, SHA-1, SHA-256, SHA-384 or SHA-512 sum, or a source that has it.
    source_hash: Option<String>,
    /// The name beside the sum in that source, with its folders. Default: that of the source, or else of the file.
    source_hash_name: Option<String>,
    /// Take a URL with no `source_hash`. It is then fetched in every run.
    #[serde(default)]
    skip_verify: bool,
    /// Check the server's certificate. Default true.
    #[serde(default = "yes")]
    verify_ssl: bool,
}

enum Place {
    Served(FileName, FileFacts),
    Local(PathBuf),
    Web { verifies: bool },
}

/// A source that exists, as far as can be told without fetching it.
pub struct Found {
    pub url: String,
    place: Place,
    /// What it must have.
    given: Option<Sum>,
}

impl Source {
    pub fn is_given(&self) -> bool {
        !self.source.0.is_empty()
    }

    /// Only the first source is sure to be used.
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

    /// For one that needs no sum.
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

    /// For one that has no sum, and so may not be a URL.
    pub fn strict(url: &str) -> Self {
        Self { skip_verify: false, ..Self::plain(url) }
    }

    pub fn find(&self, scope: &Scope) -> Result<Found> {
        let (mut trouble, last) = (String::new(), self.source.0.len());
        for (number, (url, own_hash)) in (1..).zip(&self.source.0) {
            let local = Path::new(url.strip_prefix("file://").unwrap_or(url));
            let place = if url.starts_with("salt://") {
                let name = fetch::parse(url, Some(scope.saltenv))?;
                let facts = scope.run.prefetch.borrow_mut().find(scope.executor.minion(), &name)?;
                facts.map(|facts| Place::Served(name, facts))
            } else if local.is_absolute() {
                disk::look(local, Links::Follow)?.map(|_| Place::Local(local.into()))
            } else {
                Some(Place::Web { verifies: self.verify_ssl })
            };
            let Some(place) = place else { continue };
            let mut found = Found { url: url.clone(), place, given: None };
            let is_web = matches!(found.place, Place::Web { .. });
            match own_hash
                .as_ref()
                .or(self.source_hash.as_ref())
                .filter(|hash| !hash.is_empty() && !self.skip_verify)
            {
                Some(hash) => found.given = Some(self.sum(scope, hash, &found)?),
                None if is_web && !self.skip_verify => {
                    return Err(format!(
                        "{} needs a source_hash, or else `skip_verify: True`.",
                        found.shown()
                    )
                    .into());
                }
                None => {}
            }
            // Only by fetching a URL can one know that it exists.
            match (is_web && number < last).then(|| found.open(scope)) {
                Some(Err(fault)) => trouble += &format!(" {}", fault.reason),
                _ => return Ok(found),
            }
        }
        let urls: Vec<String> = self.source.0.iter().map(|(url, _)| shown(url)).collect();
        let reason = format!(
            "Source file {} not found in saltenv '{}'.{trouble}",
            urls.join(" or "),
            scope.saltenv
        );
        Err(if urls.iter().all(|url| url.starts_with("salt://")) {
            reason.into()
        } else {
            missing_prerequisite(reason)
        })
    }

    fn sum(&self, scope: &Scope, hash: &str, of: &Found) -> Result<Sum> {
        if !hash.contains('/') {
            return Ok(Sum::parse(hash).ok_or(
                "The source_hash is not an MD5, SHA-1, SHA-256, SHA-384 or SHA-512 sum in hex.",
            )?);
        }
        let list = Self { verify_ssl: self.verify_ssl, ..Self::plain(hash) }.find(scope)?;
        let shown = of.shown();
        let source_path = match of.place {
            Place::Web { .. } => percent_decode_str(&shown).decode_utf8_lossy(),
            _ => shown.as_str().into(),
        };
        let given = self.source_hash_name.as_deref().filter(|name| !name.is_empty());
        let defaults = [&*source_path, &scope.chunk.name];
        Ok(sums_file::find(&list.text(scope)?, given, &defaults).map_err(|fault| {
            format!(
                "{} {fault}: set source_hash_name to the name as it stands there.",
                list.shown()
            )
        })?)
    }
}

/// With no password and no query.
pub fn without_secrets(url: &str) -> String {
    let url = url.split('?').next().unwrap_or_default();
    match url
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.split('/').next()?.rfind('@')?, rest)))
    {
        Some((scheme, at, rest)) => format!("{scheme}://{}", &rest[at + 1..]),
        None => url.into(),
    }
}

/// As in messages. Only in a URL of the web is a `?` or an `@` more than a character of a name.
fn shown(url: &str) -> String {
    if url.starts_with("http") {
        without_secrets(url)
    } else {
        url.split("?saltenv=").take(1).collect()
    }
}

impl Found {
    /// For a path from a listing, which may hold anything that has a meaning in a URL.
    pub fn served(scope: &Scope, name: &FileName) -> Result<Option<Self>> {
        let facts = scope.run.prefetch.borrow_mut().find(scope.executor.minion(), name)?;
        Ok(facts.map(|facts| Self {
            url: format!("salt://{}?saltenv={}", name.path, name.saltenv),
            place: Place::Served(name.clone(), facts),
            given: None,
        }))
    }

    pub fn shown(&self) -> String {
        shown(&self.url)
    }

    pub fn local_path(&self) -> Option<&Path> {
        match &self.place {
            Place::Local(path) => Some(path),
            _ => None,
        }
    }

    /// If it is known without fetching the file.
    pub fn sum(&self) -> Option<Sum> {
        match &self.place {
            Place::Served(_, facts) if self.given.is_none() => {
                Some(Sum(hex::encode(&facts.sha256)))
            }
            _ => self.given.clone(),
        }
    }

    /// Of a file of the master's or the host's.
    pub fn mode(&self) -> Result<Mode> {
        let mode = match &self.place {
            Place::Served(_, facts) => facts.mode,
            Place::Local(path) => {
                disk::look(path, Links::Follow)?.and_then(|it| disk::access_of(&it).mode)
            }
            Place::Web { .. } => None,
        };
        Ok(Mode(mode.ok_or("A URL has no mode to keep.")?))
    }

    /// For the file `target`. Nothing is fetched if that has the source's sum.
    pub fn content_for(&self, scope: &Scope, target: &Path, links: Links) -> Result<Content> {
        let is_file = disk::look(target, links)?.is_some_and(|it| it.is_file());
        let large = || match (&self.place, &self.given) {
            (Place::Served(name, facts), None) => {
                fetch::Large::of(scope.executor.minion(), name, facts)
            }
            _ => None,
        };
        match self.sum() {
            Some(sum) if is_file && sum.is_of(target)? => Ok(Content::Any),
            _ => match large() {
                Some(large) => Ok(Content::Large(large.into())),
                None => self.fetch(scope).map(Content::File),
            },
        }
    }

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

    /// Returns its path on this host, which may be in the cache.
    pub fn fetch(&self, scope: &Scope) -> Result<PathBuf> {
        let minion = scope.executor.minion();
        let path = match &self.place {
            Place::Served(name, facts) => fetch::cache_known(minion, name, facts)?,
            Place::Local(path) => path.clone(),
            Place::Web { verifies } => {
                let path = fetch::place_in_cache(minion, "", &self.url);
                if self.given.as_ref().map_or(Ok(false), |sum| sum.is_of(&path))? {
                    return Ok(path);
                }
                self.download(&path, *verifies)?;
                fetch::prune(minion);
                path
            }
        };
        match &self.given {
            Some(sum) if !sum.is_of(&path)? => {
                let real = sum.of(disk::open(&path)?).at("read", &path)?;
                Err(format!(
                    "The checksum of {} is {}, and not {} as source_hash says.",
                    self.shown(),
                    real.0,
                    sum.0
                )
                .into())
            }
            _ => Ok(path),
        }
    }

    fn download(&self, path: &Path, verifies: bool) -> Result<()> {
        let mut body = web::download(&self.url, verifies)
            .map_err(|error| format!("{} cannot be fetched: {error}.", self.shown()))?;
        files::create_private_dir(path.parent().unwrap_or(path))?;
        AtomicFile::at(path)
            .and_then(|place| place.write(0o600, |mut file| io::copy(&mut body, &mut file)))
            .at("fetch", self.shown().as_ref())?;
        Ok(())
    }
}
