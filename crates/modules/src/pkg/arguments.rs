//! The forms in which the `pkg` functions and states take packages. A name or a version that passes
//! these checks is safe as an argument of apt, dnf or yum.

use brine_module_api::binder::{TEXT_INSIDE, VARIADIC};
use brine_module_api::marked_schema;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value as Json;

use super::provider::Wanted;

const SOURCES_FORM: &str = "write a list such as '[{tool: salt://tool.deb}]', with salt:// or absolute paths on the minion";

/// Checks a package's name, which may be a glob, and trims it.
fn name(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+:*?@/()".contains(c);
    let text = text.trim();
    // To apt, a dash at the end means that the package is to be removed. The host's own
    // architecture is left off before apt sees a name, so no dash may come before that either.
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric() || "*@".contains(c))
        && !text.split(':').any(|part| part.ends_with('-'))
        && text.chars().all(is_allowed);
    if is_name {
        Ok(text.into())
    } else if text.starts_with(['/', '.']) {
        Err(format!("{text:.80} is a path: give a file as sources='[{{NAME: /absolute/path}}]'"))
    } else {
        let start: String = text.chars().take(80).collect();
        Err(format!("{start:?} is not the name of a package"))
    }
}

/// Checks a version, and pairs it with a name. Empty text and `latest` mean no particular version.
pub fn with_version(name: String, version: &str) -> Result<Wanted, String> {
    let number = ["<=", ">=", "==", "<", ">", "="]
        .iter()
        .find_map(|operator| version.strip_prefix(operator));
    let number = number.unwrap_or(version).trim();
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+:~^*".contains(c);
    match version {
        "" | "latest" => Ok(Wanted::Latest(name)),
        _ if number.starts_with(|c: char| c.is_ascii_alphanumeric())
            && !number.ends_with('-')
            && number.chars().all(is_allowed) =>
        {
            Ok(Wanted::Version(name, version.into()))
        }
        _ => Err(format!("{version:.80} is not a version such as 1.2-3, 1.2* or >=1.2")),
    }
}

/// Names with commas between them.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(pub Vec<String>);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.split(',').map(name).collect::<Result<_, _>>().map(Self)
    }
}

marked_schema!(Names, VARIADIC);
marked_schema!(Packages, TEXT_INSIDE);
marked_schema!(Sources, TEXT_INSIDE);

/// Reads a list whose items are names, or maps of one name to text. `form` is the error for
/// anything else.
fn items(list: Json, form: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let item = |item: Json| match item {
        Json::String(text) => Ok((name(&text)?, None)),
        Json::Object(map) if map.len() == 1 => match map.into_iter().next() {
            Some((key, Json::String(text))) => Ok((name(&key)?, Some(text))),
            Some((key, Json::Null)) => Ok((name(&key)?, None)),
            _ => Err(form.to_owned()),
        },
        _ => Err(form.to_owned()),
    };
    match list {
        Json::Null => Ok(Vec::new()),
        Json::Array(list) => list.into_iter().map(item).collect(),
        single => item(single).map(|item| vec![item]),
    }
}

/// Names as positional arguments.
#[derive(Deserialize)]
#[serde(try_from = "Json")]
pub struct Names(pub Vec<String>);

impl TryFrom<Json> for Names {
    type Error = String;

    fn try_from(list: Json) -> Result<Self, String> {
        Ok(Self(
            items(list, "write names of packages")?.into_iter().map(|(name, _)| name).collect(),
        ))
    }
}

/// A list of packages, each with or without a version.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct Packages(pub Vec<Wanted>);

impl TryFrom<Json> for Packages {
    type Error = String;

    fn try_from(list: Json) -> Result<Self, String> {
        let items = items(list, "write a list such as '[curl, {nginx: 1.22.1-9}]'")?.into_iter();
        items
            .map(|(name, version)| with_version(name, &version.unwrap_or_default()))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// A list of packages, each with the path or the `salt://` URL of its file.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
pub struct Sources(pub Vec<Wanted>);

impl TryFrom<Json> for Sources {
    type Error = String;

    fn try_from(list: Json) -> Result<Self, String> {
        let items = items(list, SOURCES_FORM)?.into_iter();
        items.map(|(name, path)| with_file(name, path)).collect::<Result<_, _>>().map(Self)
    }
}

fn with_file(name: String, path: Option<String>) -> Result<Wanted, String> {
    let path = path.ok_or(SOURCES_FORM)?;
    let path = path.strip_prefix("file://").unwrap_or(&path);
    if path.starts_with('/') || path.starts_with("salt://") {
        Ok(Wanted::File(name, path.into()))
    } else {
        Err(SOURCES_FORM.into())
    }
}

/// Applies the checks of this file to a package that has not come straight from an argument.
pub fn validate(package: &Wanted) -> Result<Wanted, String> {
    let name = name(package.name())?;
    match package {
        Wanted::Latest(_) => Ok(Wanted::Latest(name)),
        Wanted::Version(_, version) => with_version(name, version),
        Wanted::File(_, path) => with_file(name, Some(path.clone())),
    }
}

/// The packages of `pkgs` or `sources`, or else those of `name`.
pub fn choose(name: Option<Name>, pkgs: Packages, sources: Sources) -> Result<Vec<Wanted>, String> {
    let named = name.into_iter().flat_map(|name| name.0).map(Wanted::Latest).collect();
    // As in Salt, a list wins over `name`.
    match (pkgs.0.is_empty(), sources.0.is_empty()) {
        (false, false) => Err("Give either pkgs or sources, not both.".into()),
        (false, true) => Ok(pkgs.0),
        (true, false) => Ok(sources.0),
        (true, true) => Ok(named),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_passes_that_a_package_manager_would_take_as_an_order() {
        for bad in ["", "-y", "--purge", "~i", "?installed", "a b", "a=1", "/tmp/a.deb"] {
            assert!(name(bad).is_err(), "{bad:?}");
        }
        for removal in ["vim-", "vim:amd64-", "vim-:amd64", "vim-:all"] {
            assert!(name(removal).is_err(), "{removal:?}");
        }
        for bad in ["-1", "1-", "1 2", "=>1", "<"] {
            assert!(with_version("a".into(), bad).is_err(), "{bad:?}");
        }
        assert!(
            ["g++", "libc6:i386", "perl(Foo::Bar)", "@core"].iter().all(|good| name(good).is_ok())
        );
    }
}
