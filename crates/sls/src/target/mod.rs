//! Target expressions: parsing them within a [`Budget`], and matching them against a minion.

mod budget;
mod compound;
mod grain;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use brine_messages::v1::target::Kind;
use brine_messages::{MinionId, v1};
use ipnet::IpNet;
use serde_json::Value as Json;

use crate::pattern::{Pattern, PatternError};
use crate::suggest;
pub use budget::{BoundedPattern, Budget};
use grain::GrainTest;

/// Compound expressions, by name.
pub type Nodegroups = BTreeMap<String, String>;

/// How deep nodegroups, parentheses and `not` may be nested.
const MAX_DEPTH: usize = 32;
/// Characters that an error shows on each side of the problem.
const CONTEXT: usize = 40;

/// A target that does not parse. The message shows the expression, with a `^` under the problem.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct TargetError(String);

impl TargetError {
    fn at(expression: &str, PatternError { place, message }: PatternError) -> Self {
        let (before, after) = expression.split_at(expression.floor_char_boundary(place));
        let count = before.chars().count();
        let shown =
            before.chars().skip(count.saturating_sub(CONTEXT)).chain(after.chars().take(CONTEXT));
        let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let indent = " ".repeat(count.min(CONTEXT));
        Self(format!(
            "the target is wrong at character {}: {message}\n  {shown}\n  {indent}^",
            count + 1
        ))
    }
}

/// A minion, as a target sees it.
pub trait Subject {
    fn id(&self) -> &MinionId;
    fn grains(&self) -> &Json;
    /// One grain. Override this if fetching one is cheaper than fetching all.
    fn grain(&self, name: &str) -> Option<Cow<'_, Json>> {
        self.grains().get(name).map(Cow::Borrowed)
    }
    fn pillar(&self) -> &Json {
        &Json::Null
    }
    /// Called before each pattern and each value is tried. An error ends the match, which lets a
    /// caller bound its time.
    fn check_deadline(&self) -> Result<(), PatternError> {
        Ok(())
    }
}

/// A minion of which only the id is known.
impl Subject for MinionId {
    fn id(&self) -> &MinionId {
        self
    }

    fn grains(&self) -> &Json {
        &Json::Null
    }
}

/// A parsed target, with its nodegroups expanded.
#[derive(Clone, Debug)]
pub enum Target {
    Id(BoundedPattern),
    List(BTreeSet<MinionId>),
    Grain(GrainTest),
    Pillar(GrainTest),
    Subnet(IpNet),
    Not(Box<Target>),
    All(Vec<Target>),
    Any(Vec<Target>),
}

/// The kind of target with this name, as top files and `tgt_type=` write it.
pub fn kind_named(name: &str) -> Result<Kind, String> {
    Kind::from_str_name(&name.to_uppercase()).ok_or_else(|| {
        format!("there is no matcher `{name}`: use glob, pcre, list, grain, grain_pcre, pillar, pillar_pcre, ipcidr, nodegroup or compound")
    })
}

fn error_at<T>(offset: usize, message: impl Into<String>) -> Result<T, PatternError> {
    Err(PatternError { place: offset, message: message.into() })
}

impl Target {
    pub fn parse(target: &v1::Target, nodegroups: &Nodegroups) -> Result<Self, TargetError> {
        Self::parse_within(target, nodegroups, &mut Budget::default())
    }

    /// Like [`parse`](Self::parse), for several targets that share one budget.
    pub fn parse_within(
        target: &v1::Target,
        nodegroups: &Nodegroups,
        budget: &mut Budget,
    ) -> Result<Self, TargetError> {
        let kind = Kind::try_from(target.kind).map_err(|_| {
            TargetError("this master does not know that kind of target: upgrade it".into())
        })?;
        if target.expression.trim().is_empty() {
            return Err(TargetError(
                "the target is empty: give a glob such as 'web*', or -L with a list of ids".into(),
            ));
        }
        let delimiter = if target.delimiter.is_empty() { ":" } else { &target.delimiter };
        let mut reader = Reader { nodegroups, within: Vec::new(), depth: 0, budget };
        reader
            .read(kind, &target.expression, delimiter)
            .map_err(|error| TargetError::at(&target.expression, error))
    }

    /// Parses an expression that has the default delimiter.
    pub fn of(kind: Kind, expression: &str, nodegroups: &Nodegroups) -> Result<Self, TargetError> {
        let target =
            v1::Target { kind: kind.into(), expression: expression.into(), ..Default::default() };
        Self::parse(&target, nodegroups)
    }

    pub fn matches(&self, minion: &impl Subject) -> Result<bool, PatternError> {
        minion.check_deadline()?;
        match self {
            Self::Id(pattern) => pattern.matches(minion.id().as_str()),
            Self::List(ids) => Ok(ids.contains(minion.id())),
            Self::Grain(test) => test.matches_grains(minion),
            Self::Pillar(test) => test.matches(minion.pillar(), minion),
            Self::Subnet(subnet) => {
                let grains = ["ipv4", "ipv6"].map(|name| minion.grain(name));
                let lists = grains.iter().flatten().filter_map(|grain| grain.as_array());
                let mut addresses =
                    lists.flatten().filter_map(|text| text.as_str()?.parse::<IpAddr>().ok());
                Ok(addresses.any(|address| subnet.contains(&address)))
            }
            Self::Not(inner) => Ok(!inner.matches(minion)?),
            Self::All(parts) => Ok(!any(parts, |part| Ok(!part.matches(minion)?))?),
            Self::Any(parts) => any(parts, |part| part.matches(minion)),
        }
    }

    /// Matches without looking at the minion's pillar, which is costly to render. `None` if the
    /// answer depends on the pillar.
    pub fn matches_without_pillar(
        &self,
        minion: &impl Subject,
    ) -> Result<Option<bool>, PatternError> {
        // One part with the `decisive` result decides the whole: false for `and`, true for `or`.
        let (parts, decisive) = match self {
            Self::Pillar(_) => return Ok(None),
            Self::Not(inner) => return Ok(inner.matches_without_pillar(minion)?.map(|it| !it)),
            Self::All(parts) => (parts, false),
            Self::Any(parts) => (parts, true),
            matcher => return matcher.matches(minion).map(Some),
        };
        let mut answer = Some(!decisive);
        for part in parts {
            match part.matches_without_pillar(minion)? {
                Some(result) if result == decisive => return Ok(Some(decisive)),
                Some(_) => {}
                None => answer = None,
            }
        }
        Ok(answer)
    }

    /// Whether any of the target's matchers passes `is_of_sort`.
    fn uses(&self, is_of_sort: fn(&Self) -> bool) -> bool {
        match self {
            Self::Not(inner) => inner.uses(is_of_sort),
            Self::All(parts) | Self::Any(parts) => parts.iter().any(|part| part.uses(is_of_sort)),
            matcher => is_of_sort(matcher),
        }
    }

    pub fn uses_pillar(&self) -> bool {
        self.uses(|matcher| matches!(matcher, Self::Pillar(_)))
    }

    /// Whether the target depends on grains, so that a minion could match it by lying about them.
    pub fn uses_grains(&self) -> bool {
        self.uses(|matcher| matches!(matcher, Self::Grain(_) | Self::Subnet(_)))
    }

    /// The ids that the target's lists name, except under `not`. They need not belong to any
    /// minion.
    pub fn listed(&self) -> BTreeSet<&MinionId> {
        match self {
            Self::List(ids) => ids.iter().collect(),
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::listed).collect(),
            _ => BTreeSet::new(),
        }
    }
}

/// Like [`Iterator::any`], for a test that can fail.
fn any<T>(
    items: impl IntoIterator<Item = T>,
    test: impl Fn(T) -> Result<bool, PatternError>,
) -> Result<bool, PatternError> {
    items.into_iter().map(test).find(|result| !matches!(result, Ok(false))).unwrap_or(Ok(false))
}

/// The state of parsing one target.
struct Reader<'a> {
    nodegroups: &'a Nodegroups,
    /// The nodegroups that are being expanded, outermost first, to detect a cycle.
    within: Vec<&'a str>,
    depth: usize,
    budget: &'a mut Budget,
}

impl Reader<'_> {
    fn read(&mut self, kind: Kind, text: &str, delimiter: &str) -> Result<Target, PatternError> {
        self.budget.add_matcher()?;
        let mut lookup = |is_regex| GrainTest::new(text, delimiter, is_regex, self.budget);
        match kind {
            Kind::Grain => lookup(false).map(Target::Grain),
            Kind::GrainPcre => lookup(true).map(Target::Grain),
            Kind::Pillar => lookup(false).map(Target::Pillar),
            Kind::PillarPcre => lookup(true).map(Target::Pillar),
            Kind::Glob => self.budget.glob(text).map(Target::Id),
            Kind::Pcre => self.budget.ascii_regex(text, Pattern::regex).map(Target::Id),
            Kind::List => list(text),
            Kind::Ipcidr => match text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from))
            {
                Ok(subnet) => Ok(Target::Subnet(subnet)),
                Err(_) => error_at(0, "write an address or a subnet, such as 10.0.0.0/24"),
            },
            Kind::Nodegroup => self.nodegroup(text),
            Kind::Compound => compound::parse(self, text, delimiter),
        }
    }

    fn nodegroup(&mut self, name: &str) -> Result<Target, PatternError> {
        let Some((name, expression)) = self.nodegroups.get_key_value(name) else {
            let advice = match suggest::closest(name, self.nodegroups.keys().map(String::as_str)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => {
                    "add it to `nodegroups` in the master's config, and restart the master".into()
                }
            };
            return error_at(0, format!("there is no such nodegroup: {advice}"));
        };
        if self.within.contains(&name.as_str()) {
            return error_at(
                0,
                format!("a nodegroup holds itself: {} > {name}", self.within.join(" > ")),
            );
        }
        self.budget.add_nodegroup(expression)?;
        self.within.push(name);
        let target = compound::parse(self, expression, ":");
        self.within.pop();
        target.map_err(|error| PatternError { place: 0, ..error })
    }
}

/// Parses a list of ids, separated by commas or white space.
fn list(text: &str) -> Result<Target, PatternError> {
    let mut ids = BTreeSet::new();
    for word in text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
    {
        ids.insert(word.parse().or_else(|error| error_at(offset(text, word), format!("{error}")))?);
    }
    if ids.is_empty() { error_at(0, "the list is empty") } else { Ok(Target::List(ids)) }
}

/// The offset of `part` in `whole`, of which it must be a slice.
fn offset(whole: &str, part: &str) -> usize {
    part.as_ptr() as usize - whole.as_ptr() as usize
}
