//! The repositories of dnf and yum.

use brine_module_api::disk::{self, Access, Put, Text};
use brine_module_api::state::plan::{Result, Step};
use brine_sls::python;
use serde_json::{Value as Json, json};

use super::{Managed, files_in};
use crate::ini::provider::Ini;

const FOLDER: &str = "/etc/yum.repos.d";

fn parse(text: Text) -> Ini<'static> {
    Ini::new(text, "=", false)
}

fn files() -> Result<Vec<(std::path::PathBuf, Ini<'static>)>> {
    let files = files_in(FOLDER, ".repo").into_iter();
    files.map(|path| Text::read_existing(&path).map(|text| (path, parse(text)))).collect()
}

/// The files that have the repository.
pub fn paths(repository: &Managed) -> Result<Vec<std::path::PathBuf>> {
    let has_it = |ini: &Ini| ini.sections().any(|own| own == &*repository.name);
    let known = files()?.into_iter().filter(|(_, ini)| has_it(ini)).map(|(path, _)| path);
    Ok(known.chain(repository.file.clone()).collect())
}

pub fn add<'a>(repository: &Managed) -> Result<Vec<Step<'a>>> {
    let name = &*repository.name;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) {
        return Err("The id of a repository has letters, digits, `-`, `_`, `.` and `:`.".into());
    }
    let known = files()?.into_iter().find(|(_, ini)| ini.sections().any(|own| own == name));
    let mut options = repository.options();
    if known.is_none()
        && !["baseurl", "mirrorlist", "metalink"].iter().any(|key| options.contains_key(*key))
    {
        return Err("A new repository needs a baseurl, a mirrorlist or a metalink.".into());
    }
    let humanname = repository.humanname.as_deref().or(known.is_none().then_some(name));
    humanname
        .into_iter()
        .for_each(|text| drop(options.shift_insert(0, "name".into(), text.into())));
    options.insert("enabled".into(), repository.is_enabled().into());
    for value in options.values_mut() {
        match value {
            Json::Bool(flag) => *value = u8::from(*flag).into(),
            Json::Array(items) => {
                *value = items.iter().map(python::text).collect::<Vec<_>>().join(" ").into()
            }
            _ => {}
        }
    }
    let path = known
        .map(|(path, _)| path)
        .or(repository.file.clone())
        .unwrap_or(format!("{FOLDER}/{name}.repo").into());
    let mut ini = parse(Text::read(&path)?.unwrap_or_default());
    if ini.set(Some(name), &options, false).is_empty() {
        return Ok(Vec::new());
    }
    let put = Put { makedirs: Some(Access::default()), ..Put::edit(&path, ini.text()) };
    Ok(put.step_as(json!({"repo": name}))?.into_iter().collect())
}

pub fn remove<'a>(name: &str) -> Result<Vec<Step<'a>>> {
    let mut steps = Vec::new();
    for (path, mut ini) in files()? {
        let changes = json!({"repo": name});
        match ini.remove_section(name) {
            true if ini.sections().next().is_none() => {
                steps.push(Step::new(changes, move || disk::remove(&path)))
            }
            true => steps.extend(Put::edit(&path, ini.text()).step_as(changes)?),
            false => {}
        }
    }
    Ok(steps)
}
