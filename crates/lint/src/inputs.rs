//! Checks what a state will take from the tree when it is applied: its `salt://` files, its
//! templates, and keys of the pillar and the grains.

use brine_exec::master::fetch;
use brine_messages::v1::FileName;
use brine_module_api::calls::Provider;
use brine_module_api::lint::{Source, StateInputs};
use brine_module_api::state::task::Task;
use brine_modules::REGISTRY;
use brine_sls::{Error, Keywords, Tree, data, python};
use serde_json::{Value as Json, json};

use crate::dry::DryRunHost;
use crate::report::lock;

/// Arguments that name files which must all exist. `source` is not among them, as one of its files
/// is enough.
const FILE_ARGUMENTS: &[&str] = &["sources", "source_hash", "key_url", "requirements", "identity"];
/// A state with one of these arguments may never run.
const CONDITIONS: &[&str] = &[
    "onlyif",
    "unless",
    "creates",
    "prereq",
    "onchanges",
    "onchanges_any",
    "onfail",
    "onfail_any",
    "onfail_all",
];
/// A template with one of these words may depend on the pillar.
const READS_PILLAR: &[&str] = &["pillar", "config.", "import", "include", "extends"];

/// How closely lint's facts match those that a state will be applied with.
#[derive(Clone, Copy)]
pub struct Known {
    /// The state is one that the top file gives this minion, or its SLS was named.
    pub is_applied: bool,
    /// The user gave lint a pillar.
    pub has_pillar: bool,
}

#[derive(Default)]
pub struct Findings {
    /// The state fails whenever it runs.
    pub errors: Vec<Error>,
    /// The state fails with lint's facts, but may work with the real ones.
    pub possible_errors: Vec<Error>,
}

/// Checks the inputs of one state.
pub fn check(task: &Task, tree: &mut Tree, host: &DryRunHost, known: Known) -> Findings {
    let function = format!("{}.{}", task.chunk.module, task.chunk.function);
    let declared = REGISTRY.state(&function).map_or(StateInputs::USUAL, |state| state.inputs);
    let found = Findings::default();
    let mut inputs = Inputs { task, function, declared, tree, host, known, found };
    match declared.source {
        // Python's states have their own ideas of what `source` and `template` mean.
        _ if task.provider != Some(Provider::Builtin) && task.lacking.is_none() => {}
        Source::Folder => inputs.check_folder(),
        Source::File | Source::FileOrName => inputs.check_files(),
    }
    inputs.check_keys();
    inputs.check_certain_failure();
    if task.common.no_log {
        let Findings { errors, possible_errors } = &mut inputs.found;
        for error in errors.iter_mut().chain(possible_errors) {
            *error = std::mem::take(error).without_text();
        }
    }
    inputs.found
}

/// Whether a template has valid syntax. It is rendered inside `{% if false %}`, where nothing else
/// can fail.
pub fn parses(tree: &mut Tree, path: &str, text: &str) -> bool {
    let skipped = format!("{{% if false %}}{text}{{% endif %}}");
    tree.render_file("base", path, &skipped, &Keywords::new()).is_ok()
}

struct Inputs<'a> {
    task: &'a Task,
    /// The state's function, such as `file.managed`.
    function: String,
    declared: StateInputs,
    tree: &'a mut Tree,
    host: &'a DryRunHost,
    known: Known,
    found: Findings,
}

/// The items of a list, or else the value as the only item. Null has none.
fn items(value: &Json) -> &[Json] {
    match value {
        Json::Null => &[],
        Json::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// The URLs and paths in an argument. The argument may be a list, whose items may be `{URL: HASH}`
/// or `{NAME: URL}`.
fn locations(value: &Json) -> Vec<&str> {
    items(value).iter().filter_map(location).collect()
}

fn location(item: &Json) -> Option<&str> {
    let is_location = |text: &&str| text.starts_with('/') || text.contains("://");
    match item.as_object().and_then(|map| map.iter().next()) {
        Some((key, value)) => [key.as_str()].into_iter().chain(value.as_str()).find(is_location),
        None => item.as_str().filter(is_location),
    }
}

impl<'a> Inputs<'a> {
    fn argument(&self, name: &str) -> &'a Json {
        self.task.chunk.data.get(name).unwrap_or(&Json::Null)
    }

    fn report(&mut self, is_certain: bool, error: Error) {
        if is_certain {
            self.found.errors.push(error)
        } else {
            self.found.possible_errors.push(error)
        }
    }

    /// The first of `urls` that the tree has. If the state is sure to find none of them, this
    /// reports an error.
    fn find(&mut self, argument: &str, urls: &[&str], is_folder: bool) -> Option<FileName> {
        let chunk = &self.task.chunk;
        for url in urls {
            // Lint cannot check a path on the minion or a remote URL, so it assumes that they
            // exist.
            let mut name = fetch::parse(url, Some(self.task.saltenv())).ok()?;
            if name.saltenv != "base" {
                let message =
                    format!("lint has no environment {}, to look for {url}", name.saltenv);
                self.report(false, chunk.error(argument, message));
                return None;
            }
            name.path = name.path.trim_end_matches('/').into();
            if self.host.has(&name.path, is_folder) {
                return Some(name);
            }
        }
        let first = fetch::parse(urls.first()?, None).ok()?;
        let kind = if is_folder { "folder" } else { "file" };
        let mut error =
            chunk.error(argument, format!("the tree has no {kind} {}", urls.join(" or ")));
        if let Some(meant) = self.host.closest(&first.path, is_folder) {
            error = error.hint(format!("did you mean salt://{meant}?"));
        }
        self.report(true, error);
        None
    }

    fn check_files(&mut self) {
        let mut sources = locations(self.argument("source"));
        if sources.is_empty() && self.declared.source == Source::FileOrName {
            sources.extend(self.task.chunk.name.split(' ').next());
        }
        if let Some(source) = self.find("source", &sources, false) {
            self.check_sum(&source);
            self.render_source(&source, &self.task.chunk.name);
        }
        for argument in FILE_ARGUMENTS {
            for url in locations(self.argument(argument)) {
                let found = self.find(argument, &[url], false);
                if let Some(source) = found.filter(|_| *argument == "sources") {
                    self.render_source(&source, &self.task.chunk.name);
                }
            }
        }
        if self.is_template() && !self.argument("contents").is_null() {
            let lines: Vec<String> =
                items(self.argument("contents")).iter().map(python::text).collect();
            self.render("contents", &lines.join("\n"), Json::Null, &self.task.chunk.name);
        }
    }

    /// Checks the `source` of `file.recurse`, and renders the templates in that folder.
    fn check_folder(&mut self) {
        let sources = locations(self.argument("source"));
        let Some(folder) = self.find("source", &sources, true) else { return };
        // Lint does not apply these filters, so an error may be in a file that the state skips.
        let is_filtered = ["include_pat", "exclude_pat", "maxdepth"]
            .iter()
            .any(|name| !self.argument(name).is_null());
        let certain_errors = self.found.errors.len();
        for path in self.host.files_under(&folder.path) {
            let relative = path[folder.path.len()..].trim_start_matches('/');
            let target = format!("{}/{relative}", self.task.chunk.name.trim_end_matches('/'));
            self.render_source(&FileName { path: path.into(), ..folder.clone() }, &target);
        }
        if is_filtered {
            let Findings { errors, possible_errors } = &mut self.found;
            possible_errors.extend(errors.drain(certain_errors..));
        }
    }

    /// Compares `source_hash` with the file in the tree, if that argument is a SHA-256 sum.
    fn check_sum(&mut self, source: &FileName) {
        let hash = self.argument("source_hash").as_str().unwrap_or_default();
        let given = hash.rsplit(['=', ':']).next().unwrap_or_default().trim();
        if given.len() != 64 || hash.contains('/') || self.argument("skip_verify") == true {
            return;
        }
        let Some(real) = self.host.sha256(source) else { return };
        if !real.eq_ignore_ascii_case(given) {
            let message = format!("the checksum of salt://{} is {real}", source.path);
            self.report(true, self.task.chunk.error("source_hash", message));
        }
    }

    fn is_template(&self) -> bool {
        match self.argument("template") {
            Json::Null => self.declared.is_template_by_default,
            renderer => renderer == "jinja",
        }
    }

    /// Renders a file of the tree, if the state uses it as a template. `target` is the path that
    /// the state would write.
    fn render_source(&mut self, source: &FileName, target: &str) {
        let bytes = self.is_template().then(|| self.host.contents(source)).flatten();
        // `file.recurse` copies a binary file, such as a picture, without rendering it.
        let Some(bytes) = bytes.filter(|bytes| !bytes.contains(&0)) else { return };
        let url = format!("salt://{}", source.path);
        self.render(&source.path, &String::from_utf8_lossy(&bytes), url.into(), target);
    }

    /// Renders a template with the variables that the state would give it, and reports a failure.
    fn render(&mut self, path: &str, text: &str, source: Json, target: &str) {
        let mut variables: Keywords = self.task.variables.clone();
        variables.extend([("name".into(), json!(target)), ("source".into(), source)]);
        variables.extend(["user", "group"].map(|name| (name.into(), self.argument(name).clone())));
        let mode = Some(self.argument("mode")).filter(|mode| !mode.is_null());
        let mode = mode.map(|mode| format!("{:0>4}", python::text(mode)));
        variables.insert("mode".into(), mode.into());
        for given in ["defaults", "context"] {
            variables.extend(self.argument(given).as_object().cloned().unwrap_or_default());
        }

        lock(&self.host.rendered).insert(path.into());
        self.host.take_calls();
        let Err(error) = self.tree.render_file("base", path, text, &variables) else { return };
        let calls = self.host.take_calls();
        let Known { is_applied, has_pillar } = self.known;
        let reads_pillar = READS_PILLAR.iter().any(|word| text.contains(word));
        let rests_on_guesses = calls.has_stand_in
            || (reads_pillar && !has_pillar)
            || (!is_applied && (reads_pillar || text.contains("grains")));
        let is_certain = calls.has_failed || !rests_on_guesses || !parses(self.tree, path, text);
        let hint = format!("it is a template of {}", self.task.chunk.location_of("template"));
        self.report(is_certain, error.hint(hint));
    }

    /// Checks that the keys of the pillar and the grains that the state names exist, with the right
    /// types.
    fn check_keys(&mut self) {
        let delimiter = self.argument("contents_delimiter").as_str().unwrap_or(":");
        for argument in self.declared.pillar_keys.iter().chain(&["contents_grains"]) {
            let is_grain = *argument == "contents_grains";
            for key in items(self.argument(argument)).iter().map(python::text) {
                let facts = self.tree.facts();
                let all = if is_grain { &facts.grains } else { &facts.pillar };
                let subject = if is_grain { "grains have" } else { "pillar has" };
                let message = match data::traverse(all, &key, delimiter) {
                    None => format!("the {subject} no key `{key}`"),
                    Some(value) if !fits(argument, value) => {
                        format!("the value of `{key}` is not of the type that `{argument}` needs")
                    }
                    Some(_) => continue,
                };
                let is_certain = self.known.is_applied && (is_grain || self.known.has_pillar);
                self.report(is_certain, self.task.chunk.error(argument, message));
            }
        }
    }

    /// Reports a state that always fails, if no condition can keep it from running.
    fn check_certain_failure(&mut self) {
        let always_runs = CONDITIONS.iter().all(|name| self.argument(name).is_null());
        if self.declared.always_fails && always_runs && self.known.is_applied {
            let message = format!("this minion gets {}, which always fails", self.function);
            self.report(true, self.task.chunk.error("", message));
        }
    }
}

/// Whether a value of the pillar or the grains is of the type that an argument needs.
fn fits(argument: &str, value: &Json) -> bool {
    match argument {
        "boolean" => value.is_boolean(),
        "integer" => value.is_i64(),
        "string" => value.is_string(),
        "listing" => value.is_array(),
        "dictionary" => value.is_object(),
        "contents_pillar" | "contents_grains" => {
            !value.is_null()
                && items(value).iter().all(|line| !line.is_object() && !line.is_array())
        }
        _ => true,
    }
}
