//! Target expressions.

use std::collections::BTreeSet;

use brine_proto::v1::{self, target::Kind};
use brine_proto::{IdError, MinionId};

const LONGEST_GLOB: usize = 1024;

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("the target is empty: give a glob such as 'web*', or -L with a list of ids")]
    Empty,
    #[error("the target {0:?} has a `[` at character {1} that is never closed: add the `]`")]
    OpenBracket(String, usize),
    #[error("a glob may have {LONGEST_GLOB} characters at most: use -L for a list of ids")]
    TooLong,
    #[error("in the target list, {0}")]
    Id(#[from] IdError),
    #[error("this master does not know that kind of target: upgrade it")]
    UnknownKind,
}

#[derive(Debug)]
pub enum Target {
    Glob(glob::Pattern),
    List(BTreeSet<MinionId>),
}

impl Target {
    pub fn parse(target: &v1::Target) -> Result<Self, TargetError> {
        match Kind::try_from(target.kind).map_err(|_| TargetError::UnknownKind)? {
            Kind::Glob => Self::glob(&target.expression),
            Kind::List => Self::list(&target.expression),
        }
    }

    /// `*`, `?`, `[a-c]` and `[!a-c]`, as in Python's fnmatch.
    pub fn glob(expression: &str) -> Result<Self, TargetError> {
        if expression.trim().is_empty() {
            return Err(TargetError::Empty);
        }
        if expression.len() > LONGEST_GLOB {
            return Err(TargetError::TooLong);
        }
        // To the glob crate `**` is about folders. To Salt it is `*`.
        let mut characters: Vec<char> = expression.chars().collect();
        characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
        glob::Pattern::new(&String::from_iter(characters))
            .map(Self::Glob)
            .map_err(|error| TargetError::OpenBracket(expression.into(), error.pos + 1))
    }

    /// Ids between commas or white space.
    pub fn list(expression: &str) -> Result<Self, TargetError> {
        let words =
            expression.split(|c: char| c == ',' || c.is_whitespace()).filter(|id| !id.is_empty());
        let ids: BTreeSet<MinionId> = words.map(str::parse).collect::<Result<_, _>>()?;
        if ids.is_empty() { Err(TargetError::Empty) } else { Ok(Self::List(ids)) }
    }

    pub fn matches(&self, id: &MinionId) -> bool {
        match self {
            Self::Glob(pattern) => pattern.matches(id.as_str()),
            Self::List(ids) => ids.contains(id),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(target: Target) -> Vec<&'static str> {
        let ids = ["db1", "web1", "web2", "web10", "Web3"];
        ids.into_iter().filter(|id| target.matches(&id.parse().unwrap())).collect()
    }

    #[test]
    fn globs_work_as_in_fnmatch() {
        assert_eq!(matching(Target::glob("web?").unwrap()), ["web1", "web2"]);
        assert_eq!(matching(Target::glob("w**0").unwrap()), ["web10"]);
        assert_eq!(matching(Target::glob("*b[!1]").unwrap()), ["web2", "Web3"]);
        assert!(matches!(Target::glob("web[1"), Err(TargetError::OpenBracket(_, 4))));
    }

    #[test]
    fn a_list_takes_commas_and_spaces() {
        assert_eq!(matching(Target::list("web2, db1 web2,").unwrap()), ["db1", "web2"]);
        assert!(Target::list("web*").is_err());
        assert!(Target::list(" , ").is_err());
    }
}
