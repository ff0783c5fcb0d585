//! `publisher_acl`: who may call which functions on which minions.

use std::sync::Arc;

use brine_messages::v1;
use brine_messages::v1::target::Kind as TargetKind;
use brine_sls::pattern::Pattern;
use brine_sls::target::{BoundedPattern, Budget, Nodegroups, Target};
use brine_sls::yaml::{self, Kind, Node};

use crate::values;

/// One right of a user or a token.
#[derive(Clone, Debug)]
pub enum Grant {
    /// The right to call the matching functions on the matching minions.
    Call { functions: BoundedPattern, minions: Arc<Target> },
    /// The right to read other users' jobs.
    AllJobs,
}

impl Grant {
    /// Reads one rule, written as an item of a user's list: `pkg.*`, `@jobs`, or `{web*: [pkg.*,
    /// test.ping]}`. Pass the same `budget` for all rules of a token, so that together they may
    /// cost no more than one target.
    pub fn parse(
        rule: &str,
        nodegroups: &Nodegroups,
        budget: &mut Budget,
    ) -> Result<Vec<Self>, String> {
        let is_map = rule.starts_with('{') || rule.contains(": ");
        let text = if is_map { rule.into() } else { serde_json::Value::from(rule).to_string() };
        let node = yaml::parse(&text).map_err(|error| error.to_string());
        node.and_then(|node| grants(&node, nodegroups, budget))
            .map_err(|error| format!("the rule {rule:.80} is wrong: {error}"))
    }
}

#[derive(Clone, Debug)]
enum Subject {
    Users(Pattern),
    Group(String),
}

#[derive(Clone, Debug, Default)]
pub struct Acl(Vec<(Subject, Vec<Grant>)>);

impl Acl {
    pub(crate) fn read(node: &Node, nodegroups: &Nodegroups) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (key, entries) in values::entries(node, "{alice: [test.ping, {'web*': [pkg.*]}]}")? {
            let name = &key.name;
            let subject = match name.strip_suffix('%') {
                Some(group) => Ok(Subject::Group(group.into())),
                None => users(name).map(Subject::Users),
            };
            let of_entry = |entry| grants(entry, nodegroups, &mut Budget::default());
            let granted: Result<Vec<_>, _> = values::items(entries).iter().map(of_entry).collect();
            let rule = subject.and_then(|subject| Ok((subject, granted?.concat())));
            rules.push(rule.map_err(|error| format!("for {name}, {error}"))?);
        }
        Ok(Self(rules))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The rights of a user who is in these Unix groups.
    pub fn grants(&self, user: &str, groups: &[String]) -> Vec<Grant> {
        let applies = |subject: &Subject| match subject {
            Subject::Users(pattern) => pattern.matches(user).unwrap_or(false),
            Subject::Group(group) => groups.contains(group),
        };
        self.0
            .iter()
            .filter(|(subject, _)| applies(subject))
            .flat_map(|(_, grants)| grants.clone())
            .collect()
    }
}

/// Parses a pattern for user names. A plain name or a glob is read as a glob, so a dot in it is
/// literal. Anything else is a regular expression.
fn users(text: &str) -> Result<Pattern, String> {
    let is_glob =
        !text.contains(".*") && text.chars().all(|c| c.is_alphanumeric() || "-_.@*".contains(c));
    if is_glob { Pattern::glob(text) } else { Pattern::whole_regex(text) }
        .map_err(|error| error.to_string())
}

fn grants(
    entries: &Node,
    nodegroups: &Nodegroups,
    budget: &mut Budget,
) -> Result<Vec<Grant>, String> {
    let mut grants = Vec::new();
    for entry in values::items(entries) {
        match &entry.kind {
            Kind::Map(targets) => {
                for (target, functions) in targets {
                    let minions = minions(&target.name, nodegroups, budget)?;
                    for function in values::items(functions) {
                        grants.push(grant(minions.clone(), function, budget)?);
                    }
                }
            }
            _ if matches!(entry.text(), Some("@jobs" | "@runner")) => grants.push(Grant::AllJobs),
            _ => grants.push(grant(minions("*", nodegroups, budget)?, entry, budget)?),
        }
    }
    Ok(grants)
}

const MISPLACED_AT: &str =
    "the only rule with an @ is a bare '@jobs' or '@runner': remove this one";

fn minions(
    expression: &str,
    nodegroups: &Nodegroups,
    budget: &mut Budget,
) -> Result<Arc<Target>, String> {
    if expression.starts_with('@') {
        return Err(MISPLACED_AT.into());
    }
    let target = v1::Target {
        kind: TargetKind::Compound.into(),
        expression: expression.into(),
        ..Default::default()
    };
    let minions =
        Target::parse_within(&target, nodegroups, budget).map_err(|error| error.to_string())?;
    if minions.uses_pillar() {
        return Err("a rule cannot target by pillar: use ids".into());
    }
    Ok(Arc::new(minions))
}

fn grant(minions: Arc<Target>, function: &Node, budget: &mut Budget) -> Result<Grant, String> {
    let functions = match function.text() {
        None => return Err(
            "Brine cannot limit a function's arguments: name only functions, or remove the rule"
                .into(),
        ),
        Some(text) if text.starts_with('@') => return Err(MISPLACED_AT.into()),
        Some("*") => budget.glob("*"),
        Some(text) => budget.ascii_regex(text, Pattern::whole_regex),
    };
    let functions =
        functions.map_err(|error| format!("{:?}: {error}", function.text().unwrap_or_default()))?;
    Ok(Grant::Call { functions, minions })
}
