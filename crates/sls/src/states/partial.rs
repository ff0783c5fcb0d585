//! Checks the requisites of SLS files without knowing which others will be applied with them.

use serde_json::json;

use super::{Arg, Chunk, Declaration, High, links};
use crate::Errors;

impl High {
    /// The ids or names that the `extend`s of these files refer to.
    pub fn extended(&self) -> impl Iterator<Item = &str> {
        self.extensions.iter().map(|(name, _)| name.as_str())
    }

    /// Finds the errors that no further SLS can mend: cycles, and requisites or `extend`s that
    /// refer to none of `others`, which are all states of the tree.
    pub fn check_requisites_among(mut self, others: &[Chunk]) -> Result<(), Errors> {
        for other in others {
            self.add_placeholder(&other.id, other);
            self.add_placeholder(&other.name, other);
            // For `sls:` requisites, as another SLS may have taken both of those ids.
            self.add_placeholder(&format!("sls: {}", other.sls), other);
        }
        links(&self.resolve()?.low()?).map(drop)
    }

    /// Adds a state that requisites can refer to, and that has no requisites of its own. So two SLS
    /// files that are never applied together cannot conflict or form a cycle here.
    fn add_placeholder(&mut self, id: &str, of: &Chunk) {
        let declaration = self.declarations.entry(id.into()).or_insert_with(|| Declaration {
            sls: of.sls.clone(),
            saltenv: String::new(),
            included_from: Vec::new(),
            states: Default::default(),
            place: of.place.clone(),
        });
        let function = || vec![Arg { value: json!(of.function), place: of.place.clone() }];
        declaration.states.entry(of.module.clone()).or_insert_with(function);
    }
}
