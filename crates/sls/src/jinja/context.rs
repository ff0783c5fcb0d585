//! What a render is given: the file, and the host and facts that all files of a tree share.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use brine_messages::limits::MIB;
use minijinja::Value;
use serde_json::Value as Json;

use super::python::values;
use crate::{Error, Facts, Host, Keywords, data};

const MAX_FILE: usize = 16 * MIB;

/// A file to render.
#[derive(Clone, Copy)]
pub struct SourceFile<'a> {
    /// The SLS name by which the file is included. Empty for any other file.
    pub name: &'a str,
    pub path: &'a str,
    pub text: &'a str,
    /// Further variables for the template.
    pub extra: &'a Keywords,
}

/// Runs a file's whole pipeline of renderers for `slsutil.renderer`, given the environment and the
/// default pipeline. Jinja is only one of those renderers, so the tree passes this in.
pub type RenderNested = fn(&Arc<TreeContext>, &str, &SourceFile, &str) -> Result<Json, Error>;

/// What all templates of one tree share.
pub struct TreeContext {
    pub host: Arc<dyn Host>,
    /// The keys of this pillar are all text, as targets need them.
    pub facts: Facts,
    // The variables of templates. A template can change them in place, for all later templates.
    pub(super) grains: Value,
    pub(super) pillar: Value,
    pub(super) opts: Value,
    pub(super) render_nested: RenderNested,
    /// How many calls of `slsutil.renderer` are in progress.
    pub(super) nesting: Mutex<usize>,
    pub(super) number: u64,
}

impl TreeContext {
    pub fn new(host: Arc<dyn Host>, mut facts: Facts, render_nested: RenderNested) -> Arc<Self> {
        let grains = values::from_json(&facts.grains);
        let opts = values::from_json(&facts.opts);
        // In Salt, pillar's maps are `OrderedDict`s only without a master: the wire makes plain
        // maps of them.
        let is_local = facts.opts["file_client"] == "local";
        let pillar = if is_local { values::from_sls } else { values::from_json }(&facts.pillar);
        facts.pillar = data::untyped(facts.pillar);
        static TREES: AtomicU64 = AtomicU64::new(0);
        let number = TREES.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            host,
            facts,
            grains,
            pillar,
            opts,
            render_nested,
            nesting: Mutex::new(0),
            number,
        })
    }

    /// A file's text, without a byte order mark, and with `\n` for each line break.
    pub fn read(&self, saltenv: &str, path: &str) -> Result<Option<String>, Error> {
        let text = self.read_with_bom(saltenv, path)?;
        Ok(text.map(|text| text.trim_start_matches('\u{feff}').into()))
    }

    pub(super) fn read_with_bom(&self, saltenv: &str, path: &str) -> Result<Option<String>, Error> {
        let Some(bytes) = self.host.read(saltenv, path).map_err(Error::new)? else {
            return Ok(None);
        };
        if bytes.len() > MAX_FILE {
            return Err(Error::new(format!("{path} is over {} MiB", MAX_FILE / MIB)));
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line =
                1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            Error::new("this is not UTF-8 text")
                .at(path, line, &String::from_utf8_lossy(&bytes))
                .hint("save the file as UTF-8")
        })?;
        Ok(Some(with_plain_line_breaks(text)))
    }
}

/// Jinja reads `\r\n` and `\r` as `\n`.
pub fn with_plain_line_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
