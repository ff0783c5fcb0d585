//! `brine lint`: checks a state tree, a Salt config, or both, and runs nothing of them.

use std::path::{Path, PathBuf};

use brine_lint::{Needs, Report, Request};
use brine_module_api::calls::INSTALL_LIBRARY;
use brine_sls::{Keywords, yaml};
use serde_json::Value as Json;

use crate::args::LintArgs;
use crate::display::{escape_line, print};
use crate::failure::{Exit, Failure};

pub fn run(dir: &Path, args: &LintArgs) -> Result<(), Failure> {
    let folder = Path::new(&args.tree);
    let has_config = ["master", "minion"]
        .iter()
        .any(|role| folder.join(role).is_file() || folder.join(format!("{role}.d")).is_dir());
    let mut problems = Vec::new();
    let mut notes = Vec::new();
    let mut subjects = Vec::new();
    let tree = if has_config { states_beside_config(folder) } else { Some(folder.into()) };
    if has_config {
        match brine_config::find_problems(folder) {
            Ok(found) => {
                problems.extend(found);
                subjects.push("this config".into());
            }
            // In a state tree, a file named `minion` may be a template and not a config.
            Err(error) if folder.join("top.sls").exists() => {
                notes.push(format!("warning: this is not checked as a config: {error}"))
            }
            Err(error) => return Err(error.into()),
        }
    }
    if let Some(tree) = tree {
        let config_dir = if has_config { folder } else { dir };
        let (found, remarks, subject) = describe(compile(tree, dir, config_dir, args)?);
        problems.extend(found);
        notes.extend(remarks);
        subjects.push(subject);
    }
    let subject = subjects.join(" and ");
    let count = match problems.len() {
        0 => "No problems".into(),
        1 => "1 problem".into(),
        count => format!("{count} problems"),
    };
    let errors = problems.iter().map(|problem| format!("error: {problem}"));
    for text in errors.chain(notes).chain([format!("{count} in {subject}.")]) {
        for line in text.lines() {
            print(&format!("{}\n", escape_line(line)))?;
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(Failure::new(Exit::Failed, "")) }
}

/// Finds the state tree in a folder that also holds a config, as on a masterless host.
fn states_beside_config(folder: &Path) -> Option<PathBuf> {
    let usual = ["", "salt", "srv/salt", "states"].map(|name| folder.join(name));
    let with_top = usual.iter().find(|root| root.join("top.sls").exists());
    with_top.or_else(|| usual[1..].iter().chain(&usual[..1]).find(|root| has_sls(root))).cloned()
}

/// Whether there is an SLS file anywhere under the folder. Unreadable folders, such as Salt's
/// `pki`, are skipped.
fn has_sls(folder: &Path) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let path = entry.path();
        if is_folder { has_sls(&path) } else { path.extension().is_some_and(|it| it == "sls") }
    })
}

fn read(file: &Path) -> Result<(String, Vec<u8>), Failure> {
    let name = file.display().to_string();
    std::fs::read(file)
        .map_err(|error| Failure::usage(format!("{name}: {error}")))
        .map(|bytes| (name, bytes))
}

fn read_map(file: &Option<PathBuf>) -> Result<Keywords, Failure> {
    let Some(file) = file else { return Ok(Keywords::new()) };
    let (name, bytes) = read(file)?;
    let text = String::from_utf8_lossy(&bytes);
    match yaml::parse(&text)
        .map_err(|error| Failure::usage(format!("{name}:{}: {error}", error.line)))?
        .to_data()
    {
        Json::Object(entries) => Ok(entries),
        Json::Null => Ok(Keywords::new()),
        _ => Err(Failure::usage(format!("{name}: write lines of `key: value`"))),
    }
}

/// Lints the tree. The master's config is read from `dir`, and the minion's from `minion_dir`.
fn compile(
    tree: PathBuf,
    dir: &Path,
    minion_dir: &Path,
    args: &LintArgs,
) -> Result<Report, Failure> {
    let config = brine_config::CommonConfig::load(minion_dir, "minion").ok();
    let request = Request {
        tree,
        pillar_tree: args.pillar_root.clone().map(Into::into),
        names: args.sls.clone(),
        id: args.id.clone().map_or_else(|| "minion".parse(), Ok).map_err(Failure::usage)?,
        is_real_id: args.id.is_some(),
        python: config.as_ref().map(|it| it.python.clone()).unwrap_or_default(),
        opts: config.map(|it| it.opts).unwrap_or_default(),
        nodegroups: brine_config::MasterConfig::load(dir)
            .map(|config| config.nodegroups)
            .unwrap_or_default(),
        grains: read_map(&args.grains)?,
        pillar_file: args.pillar.as_deref().map(read).transpose()?,
    };
    match brine_lint::lint(request).map_err(|reason| Failure::new(Exit::Failed, reason))? {
        report if report.compiled == 0 && report.errors.is_empty() => {
            Err(Failure::usage(format!("{} has no SLS files, and no config of Salt's", args.tree)))
        }
        report => Ok(report),
    }
}

/// Returns the report's errors, its warnings and notes, and a phrase for what was checked.
fn describe(report: Report) -> (Vec<String>, Vec<String>, String) {
    let problems = report.errors.iter().map(ToString::to_string).collect();
    let mut notes: Vec<String> =
        report.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
    notes.extend(
        report.possible_errors.iter().map(|doubt| format!("warning: this may fail: {doubt}")),
    );
    if report.after_pillar_error > 0 {
        notes.push(format!(
            "{} further errors are left out, as they may only follow from that in the pillar.",
            report.after_pillar_error
        ));
    }
    if !report.not_run.is_empty() {
        notes.push(format!(
            "These were not run, and gave a stand-in result: {}.",
            Vec::from_iter(report.not_run).join(", ")
        ));
    }
    notes.push(describe_needs(&report.needs, report.has_library));
    let files = if report.compiled == 1 { "file" } else { "files" };
    (problems, notes, format!("{} SLS {files}", report.compiled))
}

/// The report by kind. What is native is only counted.
fn describe_needs(needs: &Needs, has_library: bool) -> String {
    let count = |kind: &str| needs.native.iter().filter(|item| item.starts_with(kind)).count();
    let mut text = format!(
        "\nNative: {} of the states and {} of the functions that are used.",
        count("state "),
        count("function ")
    );
    let packages = needs.packages.iter().map(|name| format!("package {name}")).collect();
    for (title, items) in [
        ("Needs Python", &needs.python | &packages),
        ("Needs Salt's library", needs.library.clone()),
    ] {
        text += &format!("\n{title}:{}", if items.is_empty() { " nothing." } else { "" });
        // Each item begins with its kind, so one line holds all of a kind.
        let items =
            Vec::from_iter(items.iter().map(|item| item.split_once(' ').unwrap_or(("file", item))));
        for group in items.chunk_by(|a, b| a.0 == b.0) {
            text += &format!(
                "\n  {}: {}",
                group[0].0,
                Vec::from_iter(group.iter().map(|it| it.1)).join(", ")
            );
        }
    }
    text += match (needs.unserved.is_empty(), has_library) {
        (true, _) => "\nServed by nothing: nothing.",
        (false, true) => "\nServed by nothing:",
        (false, false) => "\nServed by nothing here, where Salt's library is not installed:",
    };
    for (item, advice) in &needs.unserved {
        text += &format!("\n  {item}: {}", advice.trim_end_matches(INSTALL_LIBRARY).trim_end());
    }
    text
}
