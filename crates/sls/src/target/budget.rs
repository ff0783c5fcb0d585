//! Bounds the work that a target can cause. Read-only tokens and minions send targets too.
//!
//! A regular expression costs time and memory by its compiled size, which its length does not
//! show: `\w{200}` compiles to 20 MB. So that size is estimated from the syntax tree, before
//! anything is compiled.

use brine_messages::limits::{KIB, MIB};
use fancy_regex::{Assertion, Expr};

use super::error_at;
use crate::pattern::{Pattern, PatternError, syntax_tree};
use crate::python_regex::with_ascii_classes;

/// Matchers in one target, with its nodegroups expanded.
const MAX_MATCHERS: usize = 10_000;
/// Bytes of nodegroups, counted each time that one is named.
const MAX_NODEGROUP_TEXT: usize = 4 * MIB;
/// Bytes of globs and regular expressions.
const MAX_PATTERN_TEXT: usize = MIB;
/// The estimated size of all regular expressions together. One character or ASCII class has the
/// size 1.
const MAX_REGEX_SIZE: usize = 20_000;
/// What each regular expression costs, however short it is.
const BASE_SIZE: usize = 10;
/// The size of `\d`, `\s` and their opposites, which have tens of Unicode ranges.
const SMALL_CLASS_SIZE: usize = 8;
/// The size of `\w` and `\p{..}`, which have hundreds of Unicode ranges.
const LARGE_CLASS_SIZE: usize = 64;
/// Bounds a regular expression's size times a text's length, which is the worst case of one match.
const MAX_MATCH_STEPS: usize = 256 * MIB;
/// The longest text for a backtracking expression, as a look-around may scan the rest of the text
/// at each offset.
const MAX_TEXT_FOR_BACKTRACKING: usize = 16 * KIB;

/// What has been spent on one target, or on all the rules of one token.
#[derive(Default)]
pub struct Budget {
    matchers: usize,
    nodegroup_text: usize,
    pattern_text: usize,
    regex_size: usize,
}

/// A pattern that refuses a text on which it could take seconds.
#[derive(Clone, Debug)]
pub struct BoundedPattern {
    pattern: Pattern,
    longest_text: usize,
}

type Compile = fn(&str) -> Result<Pattern, PatternError>;

impl BoundedPattern {
    pub fn matches(&self, text: &str) -> Result<bool, PatternError> {
        if text.len() > self.longest_text {
            let length = text.len();
            return error_at(
                0,
                format!(
                    "a regular expression takes too long on a value of {length} bytes: make it simpler"
                ),
            );
        }
        self.pattern.matches(text)
    }
}

impl Budget {
    /// About how much memory the parsed targets hold, in KiB.
    pub fn memory_kib(&self) -> usize {
        let text = 32 * self.pattern_text + 8 * self.nodegroup_text;
        1 + self.regex_size + self.matchers / 4 + text / KIB
    }

    /// Fails if any bound has been passed.
    pub(super) fn check(&self) -> Result<(), PatternError> {
        let excess = if self.matchers > MAX_MATCHERS {
            format!("a target may have {MAX_MATCHERS} matchers at most")
        } else if self.nodegroup_text > MAX_NODEGROUP_TEXT {
            format!("a target's nodegroups may hold {} MiB at most", MAX_NODEGROUP_TEXT / MIB)
        } else if self.pattern_text > MAX_PATTERN_TEXT {
            format!("a target's patterns may hold {} MiB at most", MAX_PATTERN_TEXT / MIB)
        } else if self.regex_size > MAX_REGEX_SIZE {
            return error_at(
                0,
                format!(
                    "the regular expressions are over the limit of {MAX_REGEX_SIZE} characters in all, with each {{n}} written out: use fewer, or + in place of a count"
                ),
            );
        } else {
            return Ok(());
        };
        error_at(0, format!("{excess}: name each thing once, and use L@ for a list of ids"))
    }

    pub(super) fn add_matcher(&mut self) -> Result<(), PatternError> {
        self.matchers += 1;
        self.check()
    }

    pub(super) fn add_nodegroup(&mut self, expression: &str) -> Result<(), PatternError> {
        self.nodegroup_text += expression.len();
        self.check()
    }

    /// Compiles a glob, and charges it to the budget.
    pub fn glob(&mut self, text: &str) -> Result<BoundedPattern, PatternError> {
        let pattern = Pattern::glob(text)?;
        self.pattern_text += text.len();
        self.check().map(|()| BoundedPattern { pattern, longest_text: usize::MAX })
    }

    /// Compiles a regular expression for the values of grains or pillar, which may be any text and
    /// match in any case.
    pub(super) fn value_regex(&mut self, text: &str) -> Result<BoundedPattern, PatternError> {
        let longest_text = self.add_regex(text, true)?;
        Ok(BoundedPattern { pattern: Pattern::regex_in_any_case(text)?, longest_text })
    }

    /// Compiles a regular expression for minion ids or function names. Those are ASCII, so `\w`
    /// needs none of its Unicode ranges, and compiles a hundred times faster without them.
    pub fn ascii_regex(
        &mut self,
        text: &str,
        compile: Compile,
    ) -> Result<BoundedPattern, PatternError> {
        let narrowed = with_ascii_classes(text);
        // Narrowing lengthens the pattern. If the result is too long or wrong, use the pattern as
        // written, so that an error points into the user's text.
        let is_usable = syntax_tree(&narrowed, false).is_some();
        let text = if is_usable { &narrowed } else { text };
        let longest_text = self.add_regex(text, false)?;
        Ok(BoundedPattern { pattern: compile(text)?, longest_text })
    }

    /// Charges a regular expression to the budget, and returns the length of the longest text that
    /// it may be matched against.
    fn add_regex(&mut self, text: &str, ignores_case: bool) -> Result<usize, PatternError> {
        // A pattern that is too long or does not parse has no size here: compiling it fails, with
        // the reason.
        let mut backtracks = false;
        let size =
            syntax_tree(text, ignores_case).map_or(0, |tree| size_of(&tree, &mut backtracks));
        let size = size.saturating_add(BASE_SIZE);
        self.regex_size = self.regex_size.saturating_add(size);
        self.pattern_text += text.len().min(KIB);
        self.check()?;
        let longest_text = MAX_MATCH_STEPS / size;
        Ok(if backtracks { longest_text.min(MAX_TEXT_FOR_BACKTRACKING) } else { longest_text })
    }
}

/// Estimates the compiled size of an expression. Sets `backtracks` if it needs the backtracking
/// engine.
fn size_of(expr: &Expr, backtracks: &mut bool) -> usize {
    let mut sum = |parts: &mut dyn Iterator<Item = &Expr>| {
        parts.map(|part| size_of(part, backtracks)).fold(0, usize::saturating_add)
    };
    let (size, is_regular) = match expr {
        Expr::Empty | Expr::Any { .. } => (1, true),
        Expr::Literal { val, .. } => (val.len(), true),
        Expr::Assertion(assertion) => {
            (1, matches!(assertion, Assertion::StartText | Assertion::EndText))
        }
        Expr::Delegate { inner, casei, .. } => (size_of_class(inner, *casei), true),
        Expr::Concat(parts) | Expr::Alt(parts) => (sum(&mut parts.iter()), true),
        Expr::Group(inner) => (sum(&mut [&**inner].into_iter()).saturating_add(1), true),
        Expr::Repeat { child, lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi.max(lo) };
            (sum(&mut [&**child].into_iter()).saturating_mul(copies.max(1)), true)
        }
        Expr::LookAround(inner, _) | Expr::AtomicGroup(inner) => {
            (sum(&mut [&**inner].into_iter()).saturating_add(BASE_SIZE), false)
        }
        Expr::Conditional { condition, true_branch, false_branch } => {
            let parts = [condition, true_branch, false_branch];
            (sum(&mut parts.into_iter().map(|part| &**part)).saturating_add(BASE_SIZE), false)
        }
        _ => (BASE_SIZE, false),
    };
    *backtracks |= !is_regular;
    size
}

fn size_of_class(class: &str, ignores_case: bool) -> usize {
    let escapes = |letters: &[char]| {
        class.split('\\').skip(1).filter(|rest| rest.starts_with(letters)).count()
    };
    let large = escapes(&['w', 'W', 'p', 'P']);
    let small = escapes(&['d', 'D', 's', 'S']);
    let non_ascii = class.chars().filter(|character| !character.is_ascii()).count();
    // To ignore case, the engine expands a class in brackets code point by code point, and a wide
    // or negated class may hold a million.
    let is_folded = ignores_case && class.starts_with('[');
    let has_wide_range =
        class.split('-').skip(1).any(|end| !end.starts_with(|c: char| c.is_ascii()));
    let is_vast =
        escapes(&['W', 'D', 'S', 'p', 'P']) > 0 || has_wide_range || class.contains("[:^");
    let nested = class.get(1..).map_or(0, |inside| inside.matches("[^").count());
    let folds = if is_folded && (is_vast || nested > 0) { class.matches('[').count() } else { 0 };
    1 + (large + 4 * folds) * LARGE_CLASS_SIZE + small * SMALL_CLASS_SIZE + non_ascii
}
