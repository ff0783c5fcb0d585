//! What is wrong with one state, by how much it matters.

use brine_sls::Error;

/// By default, every error here keeps the whole run from starting.
#[derive(Clone, Default)]
pub struct Findings {
    /// Errors that keep the run from starting even under `strict=False`, such as an unknown state
    /// or function.
    pub fatal: Vec<Error>,
    /// Wrong or missing arguments. Under `strict=False` only this state fails.
    pub invalid: Vec<Error>,
    /// Unsupported or misspelt arguments. Under `strict=False` they are warnings.
    pub doubtful: Vec<Error>,
    pub warnings: Vec<String>,
}

impl Findings {
    /// For a state with `no_log`: an error quotes its line of the SLS, which may hold a secret.
    pub fn hide_quoted_lines(&mut self) {
        for errors in [&mut self.fatal, &mut self.invalid, &mut self.doubtful] {
            *errors = errors.drain(..).map(Error::without_text).collect();
        }
    }

    /// Moves the errors that depend on `strict` into `fatal` or `warnings`.
    pub fn apply_strictness(&mut self, is_strict: bool) {
        if is_strict {
            self.fatal.append(&mut self.doubtful);
            self.fatal.append(&mut self.invalid);
        } else {
            let doubtful = self.doubtful.drain(..);
            self.warnings.extend(doubtful.map(|error| error.without_text().to_string()));
        }
    }
}
