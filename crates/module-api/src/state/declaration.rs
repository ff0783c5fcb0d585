//! How a state is declared.

use brine_sls::Keywords;

use super::plan::State;
use crate::binder::Parameter;
use crate::lint::StateInputs;

/// What becomes of an argument that a state does not know. Each state follows Salt's own.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    /// The argument is an error.
    Refused,
    /// The argument has no effect, and the result has a warning.
    Warned,
    /// The argument is a variable for the state's template. Without a template it gets a warning.
    Variables,
    /// The state's struct takes all such arguments in one field.
    Taken,
}

/// Fills the state's struct. The error is the name of an argument, and what is wrong with it.
type Reader = fn(&[Parameter], &Keywords) -> Result<Box<dyn State>, (String, String)>;

/// A state that an SLS can name, such as `file.managed`. [`state!`](crate::state!) makes one.
pub struct StateFunction {
    pub name: &'static str,
    /// The state's summary and its parameters, read from its struct.
    pub describe: fn() -> &'static (String, Vec<Parameter>),
    pub read: Reader,
    pub unknown: Unknown,
    /// Arguments of Salt's that are accepted, as they would change no result here.
    pub ignored: &'static [&'static str],
    /// Arguments of Salt's that Brine lacks. An SLS may give one only as false or empty.
    pub unsupported: &'static [&'static str],
    /// Flags of Salt's that Brine cannot turn off. An SLS may give one only as true.
    pub always_on: &'static [&'static str],
    /// Names what the arguments ask for, if Salt's state has that and this one lacks it. That is
    /// for values: whole arguments are in `unsupported`.
    pub lacks: fn(&Keywords) -> Option<String>,
    pub inputs: StateInputs,
    /// The state implements [`State::mod_watch`]. As in Salt, `watch` means `require` in a module
    /// where no state does.
    pub has_mod_watch: bool,
}

impl StateFunction {
    pub fn parameters(&self) -> &'static [Parameter] {
        &(self.describe)().1
    }

    pub const fn ignored(self, ignored: &'static [&'static str]) -> Self {
        Self { ignored, ..self }
    }

    pub const fn unsupported(self, unsupported: &'static [&'static str]) -> Self {
        Self { unsupported, ..self }
    }

    pub const fn always_on(self, always_on: &'static [&'static str]) -> Self {
        Self { always_on, ..self }
    }

    pub const fn lacks(self, lacks: fn(&Keywords) -> Option<String>) -> Self {
        Self { lacks, ..self }
    }

    pub const fn with_mod_watch(self) -> Self {
        Self { has_mod_watch: true, ..self }
    }

    pub const fn inputs(self, inputs: StateInputs) -> Self {
        Self { inputs, ..self }
    }

    /// The arguments that may have only one truth value, each with that value.
    pub fn fixed_arguments(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let off = self.unsupported.iter().map(|name| (*name, false));
        off.chain(self.always_on.iter().map(|name| (*name, true)))
    }
}

/// Declares a [`StateFunction`] from its name, the struct of its arguments, and a variant of
/// [`Unknown`]. The struct implements [`State`], and its comments are what `brine doc` shows.
#[macro_export]
macro_rules! state {
    ($name:literal, $arguments:ty, $unknown:ident) => {
        $crate::StateFunction {
            name: $name,
            describe: || {
                static DESCRIBED: std::sync::OnceLock<(String, Vec<$crate::binder::Parameter>)> =
                    std::sync::OnceLock::new();
                DESCRIBED.get_or_init(|| {
                    $crate::binder::describe(<$arguments as schemars::JsonSchema>::json_schema)
                })
            },
            read: |declared, given| {
                Ok(Box::new($crate::binder::fill::<$arguments>(declared, given)?))
            },
            unknown: $crate::Unknown::$unknown,
            ignored: &[],
            unsupported: &[],
            always_on: &[],
            lacks: |_| None,
            has_mod_watch: false,
            inputs: $crate::lint::StateInputs::USUAL,
        }
    };
}
