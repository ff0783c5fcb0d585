//! The states `file.comment` and `file.uncomment`.

use brine_module_api::disk::Text;
use brine_module_api::state::plan::{Plan, Result, State, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use brine_module_api::types::HostPath;
use brine_sls::regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::editing::Editing;

/// Comments out the lines at whose start a regular expression matches.
#[derive(Deserialize, JsonSchema)]
pub struct Comment {
    /// The absolute path of the file to edit.
    name: HostPath,
    /// A regular expression that must match at the start of the line, as the line is without its
    /// comment sign.
    regex: String,
    /// The text that starts a comment. Default `#`.
    char: Option<String>,
    /// Succeed with no changes if no line matches, whether commented or not. Default false.
    #[serde(default)]
    ignore_missing: bool,
    #[serde(flatten)]
    editing: Editing,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Comment,
    Uncomment,
}

/// The line without its comment sign, but with its indent. `None` if the line is no comment.
fn without_sign(line: &str, sign: &str) -> Option<String> {
    let (indent, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '\t']).len());
    rest.strip_prefix(sign).map(|rest| format!("{indent}{rest}"))
}

impl Comment {
    fn regex(&self) -> std::result::Result<Regex, String> {
        // Take inline flags such as `(?i)` off first, as they are not valid inside the group below.
        let flags = self
            .regex
            .strip_prefix("(?")
            .and_then(|rest| rest.split_once(')'))
            .filter(|(flags, _)| flags.chars().all(|c| "imsx".contains(c)));
        let (flags, pattern) = flags.unwrap_or(("", &self.regex));
        Regex::new(&format!("^(?:{})", pattern.trim_start_matches('^')), flags)
    }

    fn plan_to<'a>(&self, direction: Direction) -> Result<Plan<'a>> {
        let path = self.name.plain()?;
        let regex = self.regex()?;
        let sign = self.char.as_deref().filter(|sign| !sign.is_empty()).unwrap_or("#");
        let mut text = Text::read_existing(&path)?;
        let matches = |line: &str, ignores_indent: bool| {
            let line = format!("{line}\n");
            Ok::<_, String>(
                regex.is_in(&line)? || (ignores_indent && regex.is_in(line.trim_start())?),
            )
        };
        let mut is_found = false;
        let mut changes = Vec::new();
        for (at, line) in text.lines().enumerate() {
            let bare = without_sign(line, sign);
            // An indented line may belong to a block, so it is commented out only if the regex
            // itself matches the indent.
            let ignores_indent = bare.is_some() || direction == Direction::Uncomment;
            if !matches(bare.as_deref().unwrap_or(line), ignores_indent)? {
                continue;
            }
            is_found = true;
            let new = match (bare, direction) {
                (None, Direction::Comment) => format!("{sign}{line}"),
                (Some(mut bare), Direction::Uncomment) => {
                    // Remove both signs of `##` now, or the next run would remove the second.
                    while let Some(barer) = without_sign(&bare, sign)
                        && matches(&barer, true)?
                    {
                        bare = barer;
                    }
                    bare
                }
                _ => continue,
            };
            changes.push((at..at + 1, new + "\n"));
        }
        text.splice_all(changes);
        if !is_found && !self.ignore_missing {
            return Err(missing_prerequisite(format!("{}: Pattern not found", self.regex)));
        }
        let (word, done) = match direction {
            Direction::Comment => ("commented", "Commented"),
            Direction::Uncomment => ("uncommented", "Uncommented"),
        };
        let unchanged = if is_found {
            format!("Pattern already {word}")
        } else {
            "Pattern not found and ignore_missing set to True".into()
        };
        Ok(Plan::unchanged(unchanged).or(
            self.editing.put(&path, &text).step()?,
            format!("File {} is set to be updated", path.display()),
            format!("{done} lines successfully"),
        ))
    }
}

impl State for Comment {
    fn check(&self) -> std::result::Result<(), String> {
        self.regex().map(drop)
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        self.plan_to(Direction::Comment)
    }
}

/// Removes the comment sign from the lines at whose start a regular expression matches.
#[derive(Deserialize, JsonSchema)]
pub struct Uncomment(Comment);

impl State for Uncomment {
    fn check(&self) -> std::result::Result<(), String> {
        self.0.check()
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        self.0.plan_to(Direction::Uncomment)
    }
}
