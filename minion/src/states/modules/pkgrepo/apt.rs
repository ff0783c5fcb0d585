//! apt's sources, in the form that has one on each line, and their keys.

use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_proto::files::At;
use brine_proto::limits::MIB;
use brine_proto::tls::Fingerprint;
use serde_json::json;

use super::{Managed, files_in};
use crate::states::disk::source::Source;
use crate::states::disk::{self, Access, Content, Links, Put, text};
use crate::states::plan::{Result, Step};
use crate::states::scope::{Scope, program};

const MAIN: &str = "/etc/apt/sources.list";
const LARGEST_KEY: u64 = 4 * MIB as u64;

#[derive(PartialEq)]
struct Entry {
    is_enabled: bool,
    kind: String,
    options: Vec<String>,
    uri: String,
    dist: String,
    comps: Vec<String>,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let bare = line.trim_start_matches(['#', ' ', '\t']).split('#').next()?;
        let (kind, rest) =
            bare.split_once([' ', '\t']).filter(|(kind, _)| ["deb", "deb-src"].contains(kind))?;
        let (options, rest) = rest
            .trim_start()
            .strip_prefix('[')
            .map_or(Some(("", rest)), |rest| rest.split_once(']'))?;
        let mut words = rest.split_whitespace().map(String::from);
        Some(Self {
            is_enabled: !line.trim_start().starts_with('#'),
            kind: kind.into(),
            options: options.split_whitespace().map(String::from).collect(),
            uri: words.next()?,
            dist: words.next()?,
            comps: words.collect(),
        })
    }

    fn of(repository: &Managed) -> Result<Self> {
        let mut entry = Self::parse(&repository.name).ok_or(
            "With apt, the name must be a line such as `deb https://a.example stable main`.",
        )?;
        entry.is_enabled &= repository.is_enabled();
        repository.dist.iter().for_each(|dist| entry.dist = dist.to_string());
        entry.comps = repository.comps.as_ref().map_or(Ok(entry.comps), |comps| comps.words())?;
        let architectures = repository
            .architectures
            .as_ref()
            .map(|list| list.words())
            .transpose()?
            .map(|list| list.join(","));
        for (key, value) in [
            ("arch=", architectures),
            ("signed-by=", repository.signedby.as_deref().map(String::from)),
        ] {
            if let Some(value) = value {
                entry.options.retain(|option| !option.starts_with(key));
                entry.options.push(format!("{key}{value}"));
            }
        }
        Ok(entry)
    }

    /// Two lines of one source may each have some of its components.
    fn is_on(&self, line: &str) -> bool {
        Self::parse(line).is_some_and(|other| {
            (&other.kind, other.uri.trim_end_matches('/'), &other.dist)
                == (&self.kind, self.uri.trim_end_matches('/'), &self.dist)
                && (self.comps.is_empty()
                    || self.comps.iter().any(|comp| other.comps.contains(comp)))
        })
    }

    fn line(&self) -> String {
        let Self { kind, uri, dist, .. } = self;
        let options = if self.options.is_empty() {
            String::new()
        } else {
            format!("[{}] ", self.options.join(" "))
        };
        format!(
            "{}{kind} {options}{uri} {dist} {}",
            if self.is_enabled { "" } else { "# " },
            self.comps.join(" ")
        )
        .trim_end()
        .into()
    }

    /// The steps that take it from these files.
    fn removal<'a>(
        &self,
        files: impl IntoIterator<Item = (PathBuf, String)>,
    ) -> Result<Vec<Step<'a>>> {
        let mut steps = Vec::new();
        for (path, old) in
            files.into_iter().filter(|(_, text)| text.lines().any(|line| self.is_on(line)))
        {
            let (new, changes) = (
                text::of_lines(old.lines().filter(|line| !self.is_on(line))),
                json!({"repo": self.line()}),
            );
            match new.trim().is_empty() && path != Path::new(MAIN) {
                true => steps.push(Step::new(changes, move || disk::remove(&path))),
                false => steps.extend(Put::text(&path, &new).step_as(changes)?),
            }
        }
        Ok(steps)
    }
}

fn lists() -> Result<Vec<(PathBuf, String)>> {
    Ok([files_in("/etc/apt", "sources.list")?, files_in("/etc/apt/sources.list.d", ".list")?]
        .concat())
}

/// For a key that no `signed-by` names.
fn trusted_path(origin: &str) -> PathBuf {
    format!("/etc/apt/trusted.gpg.d/brine-{:.16}.gpg", Fingerprint::of(origin.as_bytes()).hex())
        .into()
}

/// apt reads a key as armoured only if its name ends in `.asc`.
fn key_file(path: &Path, key: Vec<u8>) -> Result<Put> {
    let text = String::from_utf8_lossy(&key);
    let is_armoured = text.contains("-----BEGIN PGP PUBLIC KEY BLOCK-----");
    let key = match (is_armoured, path.extension().is_some_and(|ending| ending == "asc")) {
        (true, true) => key,
        (true, false) => {
            let block = |block: &str| {
                let lines = block
                    .lines()
                    .skip(1)
                    .map(str::trim)
                    .take_while(|line| !line.starts_with(['=', '-']))
                    .filter(|line| !line.contains(':'));
                BASE64_STANDARD.decode(lines.collect::<String>())
            };
            text.split("-----BEGIN")
                .skip(1)
                .map(block)
                .collect::<std::result::Result<Vec<_>, _>>()
                .map_err(|_| "The key's armour is damaged.")?
                .concat()
        }
        // The first byte of every packet has this bit.
        (false, false) if key.first().is_some_and(|byte| byte & 0x80 != 0) => key,
        (false, _) => {
            return Err(format!(
                "This is no OpenPGP key in the form that {} needs.",
                path.display()
            )
            .into());
        }
    };
    Ok(Put { makedirs: Some(Access::default()), ..Put::new(path, Content::Bytes(key)) })
}

fn receive(scope: &Scope, repository: &Managed, ids: &[String]) -> Result<Vec<u8>> {
    let server = repository.keyserver.as_deref().ok_or("A keyid needs a keyserver.")?;
    let home = tempfile::tempdir().at("write in", &std::env::temp_dir())?;
    let folder = disk::name(home.path());
    let gpg = program(&["gpg"])?.args(["--batch", "--homedir", &folder]);
    let received = scope.check(gpg.clone().args(["--keyserver", server, "--recv-keys"]).args(ids));
    let exported = received.and_then(|_| scope.check(gpg.args(["--armor", "--export"]).args(ids)));
    scope.check(program(&["gpgconf"])?.args(["--homedir", &folder, "--kill", "all"]))?;
    Ok(exported?.into())
}

fn key_step<'a>(
    repository: &'a Managed,
    scope: &'a Scope,
    entry: &Entry,
) -> Result<Option<Step<'a>>> {
    let ids =
        repository.keyid.as_ref().map(|ids| ids.words()).transpose()?.filter(|ids| !ids.is_empty());
    let Some(origin) = repository
        .key_url
        .clone()
        .or(repository.key_text.clone())
        .or(ids.as_ref().map(|ids| ids.join(",")))
    else {
        return Ok(None);
    };
    let named = entry
        .options
        .iter()
        .find_map(|option| option.strip_prefix("signed-by="))
        .filter(|path| path.starts_with('/'));
    let path = named.map_or_else(|| trusted_path(&origin), PathBuf::from);
    let (changes, is_there) = (json!({"key": path}), disk::look(&path, Links::Follow)?.is_some());
    let fetch = move || match (&repository.key_url, &repository.key_text) {
        (Some(url), _) => {
            let mut key = Vec::new();
            Source::plain(url)
                .find(scope)?
                .open(scope)?
                .take(LARGEST_KEY)
                .read_to_end(&mut key)
                .at("read", "the key".as_ref())?;
            key_file(&path, key)
        }
        (_, Some(text)) => key_file(&path, text.clone().into()),
        _ => key_file(&path, receive(scope, repository, &ids.unwrap_or_default())?),
    };
    let is_remote = repository
        .key_url
        .as_ref()
        .map_or(repository.key_text.is_none(), |url| url.starts_with("http"));
    match is_remote {
        true => Ok((!is_there)
            .then(|| Step::new(changes, || fetch()?.work()?.map_or(Ok(()), |(_, work)| work())))),
        false => fetch()?.step_as(changes),
    }
}

pub fn add<'a>(repository: &'a Managed, scope: &'a Scope) -> Result<Vec<Step<'a>>> {
    let (entry, lists) = (Entry::of(repository)?, lists()?);
    let has_it = lists
        .iter()
        .find(|(_, text)| text.lines().any(|line| entry.is_on(line)))
        .map(|(path, _)| path.clone());
    let path = repository.file.clone().or(has_it).unwrap_or(MAIN.into());
    if path.extension().is_none_or(|ending| ending != "list") {
        return Err("Brine writes only files that end in .list: use file.managed for one that ends in .sources.".into());
    }
    let old = text::read(&path)?.unwrap_or_default();
    let mut lines: Vec<String> = old
        .lines()
        .filter(|line| !repository.clean_file || entry.is_on(line))
        .map(String::from)
        .collect();
    if !lines.iter().any(|line| Entry::parse(line).as_ref() == Some(&entry)) {
        let at = lines.iter().position(|line| entry.is_on(line));
        lines.splice(at.map_or(lines.len()..lines.len(), |at| at..at + 1), [entry.line()]);
    }
    let mut steps = Vec::from_iter(key_step(repository, scope, &entry)?);
    if !old.lines().eq(&lines) {
        steps.extend(
            Put::text(&path, &text::of_lines(lines)).step_as(json!({"repo": entry.line()}))?,
        );
    }
    steps.extend(entry.removal(
        lists.into_iter().filter(|(other, _)| repository.consolidate && *other != path),
    )?);
    Ok(steps)
}

pub fn remove<'a>(repository: &Managed) -> Result<Vec<Step<'a>>> {
    // A name that is no line is in no file, and formulas use such names for dnf's sake.
    let mut steps =
        Entry::of(repository).map_or(Ok(Vec::new()), |entry| entry.removal(lists()?))?;
    let key = repository
        .keyid
        .as_ref()
        .map(|ids| ids.words())
        .transpose()?
        .map(|ids| trusted_path(&ids.join(",")));
    steps.extend(
        key.filter(|path| path.exists())
            .map(|path| Step::new(json!({"key": path}), move || disk::remove(&path))),
    );
    Ok(steps)
}
