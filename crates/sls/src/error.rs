//! What is wrong with a tree, and where.

use std::fmt;

use crate::secrets::lines::{Below, below_secret_name, omit_secret};
use crate::yaml;

/// Characters of a line that an error shows.
const EXCERPT: usize = 160;
/// Errors that are shown at once.
const SHOWN: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Parts {
    message: String,
    /// A file, and a line in its source.
    place: Option<(String, usize)>,
    source: Option<String>,
    /// What a template has made of the line.
    rendered: Option<String>,
    /// Whether an earlier line makes this one a secret.
    below: Option<Below>,
    hint: Option<String>,
    /// The message may hold a value.
    quotes: bool,
}

fn excerpt(line: &str) -> String {
    let shown = line.trim_end().chars().take(EXCERPT);
    shown.map(|c| if c.is_control() { ' ' } else { c }).collect()
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Parts { message: message.into(), ..Parts::default() }))
    }

    /// An error that has a place keeps it.
    pub(crate) fn at(mut self, file: &str, line: usize, text: &str) -> Self {
        if self.0.place.is_none() {
            self.0.place = Some((file.into(), line));
            self.0.hint = yaml::false_space_near(text, line).or(self.0.hint.take());
            self.0.below = below_secret_name(text, line);
            self.0.source = text.lines().nth(line.saturating_sub(1)).map(excerpt);
        }
        self
    }

    pub(crate) fn has_place(&self) -> bool {
        self.0.place.is_some()
    }

    pub(crate) fn rendered(mut self, line: Option<&str>) -> Self {
        self.0.rendered = line.map(excerpt).filter(|line| Some(line) != self.0.source.as_ref());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint.get_or_insert(hint.into());
        self
    }

    pub(crate) fn quoting(mut self) -> Self {
        self.0.quotes = true;
        self
    }

    /// For one who may not read the file, as a minion may not read pillar.
    pub fn without_text(mut self) -> Self {
        for line in [self.0.source.take(), self.0.rendered.take()].into_iter().flatten() {
            omit_secret(&line, self.0.below, &mut self.0.message);
        }
        if self.0.quotes {
            self.0.message = "there is an error here, whose text could give away a secret".into();
            self.0.hint =
                Some("`brine lint TREE --pillar-root DIR --id ID` on the master shows it".into());
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Parts { message, place, source, rendered, below, hint, .. } = &*self.0;
        if let Some((file, line)) = place {
            write!(out, "{file}:{line}: ")?;
        }
        let mut message = format!("{message:.2000}");
        let [source, rendered] =
            [source, rendered].map(|line| Some(omit_secret(line.as_ref()?, *below, &mut message)));
        write!(out, "{message}")?;
        if let (Some((_, line)), Some(source)) = (place, &source) {
            write!(out, "\n{line:>6} | {source}")?;
        }
        if let Some(rendered) = rendered.filter(|it| Some(it) != source.as_ref()) {
            write!(out, "\nbecame | {rendered}")?;
        }
        hint.iter().try_for_each(|hint| write!(out, "\n  hint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// One or more.
#[derive(Debug)]
pub struct Errors(pub Vec<Error>);

impl Errors {
    pub(crate) fn check(errors: Vec<Error>) -> Result<(), Self> {
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }
}

impl From<Error> for Errors {
    fn from(error: Error) -> Self {
        Self(vec![error])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let shown: Vec<String> = self.0.iter().take(SHOWN).map(Error::to_string).collect();
        out.write_str(&shown.join("\n"))?;
        match self.0.len() - shown.len() {
            0 => Ok(()),
            more => write!(out, "\nThere are {more} more errors."),
        }
    }
}

impl std::error::Error for Errors {}
