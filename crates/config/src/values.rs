//! Readers for each type of value. An error says what to write instead.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use brine_messages::duration;
use brine_sls::yaml::{Key, Kind, Node};
use tracing::level_filters::LevelFilter;

pub fn text(node: &Node) -> Result<&str, String> {
    node.text().ok_or_else(|| "write one value, not a list or a map".into())
}

pub fn parsed<T: FromStr<Err: Display>>(node: &Node) -> Result<T, String> {
    text(node)?.parse().map_err(|error: T::Err| error.to_string())
}

pub fn boolean(node: &Node) -> Result<bool, String> {
    node.to_json().as_bool().ok_or_else(|| "write true or false, without quotes".into())
}

pub fn number_in(min: u32, max: u32) -> impl Fn(&Node) -> Result<u32, String> {
    move |node| {
        let number = text(node)?.parse().ok().filter(|number| (min..=max).contains(number));
        number.ok_or_else(|| format!("write a whole number from {min} to {max}"))
    }
}

pub fn absolute_path(node: &Node) -> Result<PathBuf, String> {
    Some(PathBuf::from(text(node)?))
        .filter(|path| path.is_absolute())
        .ok_or_else(|| "write an absolute path, which starts with /".into())
}

/// The items of a list. A single value counts as a list of one, and null as an empty list.
pub fn items(node: &Node) -> &[Node] {
    match &node.kind {
        Kind::List(items) => items,
        _ if node.is_null() => &[],
        _ => std::slice::from_ref(node),
    }
}

/// The entries of a map. `form` is an example of the map, for the error message.
pub fn entries<'a>(node: &'a Node, form: &str) -> Result<&'a [(Key, Node)], String> {
    match &node.kind {
        Kind::Map(entries) => Ok(entries),
        _ => Err(format!("write a map such as {form}")),
    }
}

/// Reads `file_roots` or `pillar_roots`: the folders of each environment.
pub fn roots(node: &Node) -> Result<BTreeMap<String, Vec<PathBuf>>, String> {
    let folder = |item: &Node| match absolute_path(item)? {
        path if path.to_string_lossy().contains('*')
            || path.to_string_lossy().contains("__env__") =>
        {
            Err(format!("{} is a pattern: list each folder", path.display()))
        }
        path => Ok(path),
    };
    let environment = |(name, folders): &(Key, Node)| {
        Ok((name.name.clone(), items(folders).iter().map(folder).collect::<Result<_, String>>()?))
    };
    entries(node, "{base: [/srv/salt]}")?.iter().map(environment).collect()
}

/// A duration, or `none`.
pub fn limit(node: &Node) -> Result<Option<Duration>, String> {
    duration::parse_limit(text(node)?).map_err(|error| format!("{error}, or none"))
}

/// A number of bytes, with an optional unit. As in Salt, K, M and G are powers of 1024.
pub fn size(node: &Node) -> Result<u64, String> {
    let text = text(node)?.to_ascii_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = match unit.trim() {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(1),
        "m" | "mb" | "mib" => Some(2),
        "g" | "gb" | "gib" => Some(3),
        "t" | "tb" | "tib" => Some(4),
        _ => None,
    };
    let bytes = power
        .zip(number.parse::<u64>().ok())
        .and_then(|(power, count)| count.checked_mul(1 << (10 * power)));
    bytes
        .filter(|bytes| (1..1 << 50).contains(bytes))
        .ok_or_else(|| "write a size above zero, such as 65536, 512KiB or 128MiB".into())
}

/// Parses a log level. All of Salt's level names are accepted.
pub fn log_level(name: &str) -> Result<LevelFilter, String> {
    Ok(match name.to_ascii_lowercase().as_str() {
        "quiet" => LevelFilter::OFF,
        "critical" | "error" => LevelFilter::ERROR,
        "warning" | "warn" => LevelFilter::WARN,
        "info" => LevelFilter::INFO,
        "debug" | "profile" => LevelFilter::DEBUG,
        "trace" | "garbage" | "all" => LevelFilter::TRACE,
        _ => return Err("write one of quiet, error, warning, info, debug and trace".into()),
    })
}
