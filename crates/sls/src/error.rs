//! What is wrong with a tree, and where.

use std::fmt;

use crate::secrets::lines::{SecretBlock, below_secret_name, omit_secret};
use crate::yaml;

/// The most characters of a source line that an error shows.
const EXCERPT: usize = 160;
/// The most errors that are shown at once.
const SHOWN: usize = 20;

/// A problem in a tree. Its text shows the file, the line and a hint where they are known, and
/// leaves out secrets.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Parts {
    message: String,
    /// A file, and a line in its source.
    location: Option<(String, usize)>,
    /// The text of that line.
    source: Option<String>,
    /// What the template rendered that line to, if that differs.
    rendered: Option<String>,
    /// Set if the line is nested under a secret's name, which makes its value a secret.
    below: Option<SecretBlock>,
    hint: Option<String>,
    /// The message may quote a value, which could be a secret.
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

    /// Locates the error at `line` of `file`, whose whole source is `text`. An error that already
    /// has a location keeps it.
    pub(crate) fn at(mut self, file: &str, line: usize, text: &str) -> Self {
        if self.0.location.is_none() {
            self.0.location = Some((file.into(), line));
            self.0.hint = yaml::false_space_near(text, line).or(self.0.hint.take());
            self.0.below = below_secret_name(text, line);
            self.0.source = text.lines().nth(line.saturating_sub(1)).map(excerpt);
        }
        self
    }

    pub(crate) fn has_location(&self) -> bool {
        self.0.location.is_some()
    }

    /// Adds the text that the source line was rendered to.
    pub(crate) fn rendered(mut self, line: Option<&str>) -> Self {
        self.0.rendered = line.map(excerpt).filter(|line| Some(line) != self.0.source.as_ref());
        self
    }

    /// Adds advice, unless the error already has some.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint.get_or_insert(hint.into());
        self
    }

    /// The file that the error is in, if that is known.
    pub fn file(&self) -> Option<&str> {
        self.0.location.as_ref().map(|(file, _)| file.as_str())
    }

    /// Adds to the hint, or sets it if there is none.
    pub fn with_further_hint(mut self, more: &str) -> Self {
        self.0.hint = Some(self.0.hint.map_or(more.into(), |hint| format!("{hint}; {more}")));
        self
    }

    /// Marks the message as one that may quote a value, so that
    /// [`without_text`](Self::without_text) replaces it.
    pub(crate) fn quoting(mut self) -> Self {
        self.0.quotes = true;
        self
    }

    /// Removes all that the error quotes from its file. This is for a reader who may not see the
    /// file, as a minion may not see the pillar's sources.
    pub fn without_text(mut self) -> Self {
        for line in [self.0.source.take(), self.0.rendered.take()].into_iter().flatten() {
            omit_secret(&line, self.0.below, &mut self.0.message);
        }
        if self.0.quotes {
            self.0.message = "there is an error here, whose text could give away a secret".into();
            self.0.hint =
                Some("`brine lint TREE --pillar-root DIR --id ID` on the master shows it, or for an error in Python `brine call --local pillar.items` with the same roots".into());
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Parts { message, location, source, rendered, below, hint, .. } = &*self.0;
        if let Some((file, line)) = location {
            write!(out, "{file}:{line}: ")?;
        }
        let mut message = format!("{message:.2000}");
        let [source, rendered] =
            [source, rendered].map(|line| Some(omit_secret(line.as_ref()?, *below, &mut message)));
        write!(out, "{message}")?;
        if let (Some((_, line)), Some(source)) = (location, &source) {
            write!(out, "\n{line:>6} | {source}")?;
        }
        if let Some(rendered) = rendered.filter(|it| Some(it) != source.as_ref()) {
            write!(out, "\nbecame | {rendered}")?;
        }
        if let Some(hint) = hint {
            write!(out, "\n  hint: {hint}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// One or more errors.
#[derive(Debug)]
pub struct Errors(pub Vec<Error>);

impl Errors {
    /// Fails unless the list is empty.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_shows_nothing_of_a_line_below_a_secrets_name() {
        let error =
            |text: &str| Error::new("`ZQ55` is undefined").at("f", text.lines().count(), text);
        for text in [
            "db_password: ab{{ZQ55}}cd",
            "a:\n  b.c:\n    - password: |\n        first\n\n        ab{{ZQ55}}cd",
            "secrets:\n  db:\n    main: ab{{ZQ55}}cd",
            "passwords:\n- ab{{ZQ55}}cd",
        ] {
            for error in [error(text), error(text).without_text()] {
                assert!(!error.to_string().contains("ZQ55"), "{error}");
            }
        }
        for text in ["password: |\n  x\nb: a{{ZQ55}}", "root_password:\n  b.c:\n    - d: a{{ZQ55}}"]
        {
            assert_eq!(error(text).to_string().matches("ZQ55").count(), 2, "{text}");
        }
    }
}
