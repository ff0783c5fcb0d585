//! The paths of templates within a tree.

use std::borrow::Cow;

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Salt's variables that tell a template where it is.
pub fn variables_of_file(path: &str) -> [(&'static str, String); 3] {
    let folder = folder_of(path);
    let tpldir = if folder.is_empty() { "." } else { folder };
    [("tplfile", path.into()), ("tpldir", tpldir.into()), ("tpldot", folder.replace('/', "."))]
}

/// The path of the file that the template `parent` imports as `name`. A name is relative to the top
/// of the tree, unless it begins with `./` or `../`.
pub fn join<'a>(name: &'a str, parent: &'a str) -> Cow<'a, str> {
    let is_relative = name.starts_with("./") || name.starts_with("../");
    tidy([if is_relative { folder_of(parent) } else { "" }, name]).into()
}

/// Joins paths, and resolves `.` and `..`. The result has no slash at its start.
pub fn tidy<'a>(paths: impl IntoIterator<Item = &'a str>) -> String {
    let mut parts = Vec::new();
    for part in paths.into_iter().flat_map(|path| path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}
