//! `brine lint`

use std::path::{Path, PathBuf};

use brine_minion::trees::lint::{self, Report, Request};
use brine_sls::{Keywords, yaml};
use serde_json::Value as Json;

use crate::args::LintArgs;
use crate::display::{escape_line, print};
use crate::failure::{Exit, Failure};

pub fn run(dir: &Path, args: &LintArgs) -> Result<(), Failure> {
    let tree = Path::new(&args.tree);
    let is_config = ["master", "minion"]
        .iter()
        .any(|role| tree.join(role).is_file() || tree.join(format!("{role}.d")).is_dir());
    let (problems, notes, subject) = match is_config && !tree.join("top.sls").exists() {
        true => (brine_config::unsupported_keys(tree)?, Vec::new(), "this config".into()),
        false => describe(compile(dir, args)?),
    };
    let count = match problems.len() {
        0 => "No problems".into(),
        1 => "1 problem".into(),
        count => format!("{count} problems"),
    };
    let problems = problems.iter().map(|problem| format!("error: {problem}"));
    for text in problems.clone().chain(notes).chain([format!("{count} in {subject}.")]) {
        text.lines().try_for_each(|line| print(&format!("{}\n", escape_line(line))))?;
    }
    if problems.count() == 0 { Ok(()) } else { Err(Failure::new(Exit::Failed, "")) }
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

fn compile(dir: &Path, args: &LintArgs) -> Result<Report, Failure> {
    let request = Request {
        tree: args.tree.clone().into(),
        pillar_tree: args.pillar_root.clone().map(Into::into),
        names: args.sls.clone(),
        id: args.id.clone(),
        nodegroups: brine_config::MasterConfig::load(dir)
            .map(|config| config.nodegroups)
            .unwrap_or_default(),
        grains: read_map(&args.grains)?,
        pillar_file: args.pillar.as_deref().map(read).transpose()?,
    };
    match lint::lint(request).map_err(|reason| Failure::new(Exit::Failed, reason))? {
        report if report.compiled == 0 && report.errors.is_empty() => {
            Err(Failure::usage(format!("{} has no SLS files, and no config of Salt's", args.tree)))
        }
        report => Ok(report),
    }
}

/// The problems, what else is worth knowing, and what was looked at.
fn describe(report: Report) -> (Vec<String>, Vec<String>, String) {
    let python = (report.python.iter()).map(|path| {
        format!("{path}: Brine runs no Python modules: make it a program that speaks JSON")
    });
    let problems = report.errors.iter().map(ToString::to_string).chain(python).collect();
    let mut notes: Vec<String> =
        report.warnings.iter().map(|warning| format!("warning: {warning}")).collect();
    notes.extend(
        report.lacking.iter().map(|(name, advice)| format!("Brine lacks {name}: {advice}")),
    );
    if !report.not_run.is_empty() {
        notes.push(format!(
            "These were not run, and gave a stand-in result: {}.",
            Vec::from_iter(report.not_run).join(", ")
        ));
    }
    let files = if report.compiled == 1 { "file" } else { "files" };
    (problems, notes, format!("{} SLS {files}", report.compiled))
}
