//! Checks that hold for every declaration in the registry.

use std::fs;
use std::path::{Path, PathBuf};

use brine_messages::v1::Call;
use brine_module_api::lint::InLint;
use brine_module_api::reference;
use brine_sls::secrets::OMITTED;
use brine_sls::secrets::calls::without_secrets;
use serde_json::Value as Json;

use crate::REGISTRY;

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Asserts that a reference page, from its first `##` heading on, equals the generated text. With
/// `BRINE_UPDATE_DOCS` set, it rewrites the page instead.
#[track_caller]
fn check_reference_page(path: &str, generated: &str) {
    let page = fs::read_to_string(repository(path)).unwrap();
    let (head, sections) = page.split_at(page.find("\n## ").unwrap());
    match std::env::var_os("BRINE_UPDATE_DOCS") {
        Some(_) => fs::write(repository(path), [head, generated].concat()).unwrap(),
        None => assert!(
            sections == generated,
            "{path} is out of date: run `BRINE_UPDATE_DOCS=1 scripts/test-quick reference`"
        ),
    }
}

#[test]
fn the_reference_pages_match_the_declarations() {
    check_reference_page("docs/functions.md", &reference::functions::page(&REGISTRY));
    check_reference_page("docs/state-reference.md", &reference::states::page(&REGISTRY));
}

#[test]
fn every_argument_has_a_description_that_stands_on_its_own() {
    let functions = REGISTRY.functions().map(|function| (function.name, (function.parameters)()));
    let states = REGISTRY.states().map(|state| (state.name, &(state.describe)().1[..]));
    let mut too_short = Vec::new();
    for (name, parameters) in functions.chain(states) {
        let is_short = |text: &str| text.split_whitespace().count() < 3;
        let short = parameters.iter().filter(|parameter| is_short(&parameter.description));
        too_short.extend(short.map(|it| format!("{name} {}: {}", it.name, it.description)));
    }
    assert_eq!(too_short, [""; 0]);
}

#[test]
fn every_state_is_named_in_a_test() {
    let mut files = ["guests/states.sh", "guests/lib.sh"]
        .map(|file| repository("integration-tests").join(file))
        .to_vec();
    for module in fs::read_dir(repository("crates/modules/src")).unwrap() {
        let module = module.unwrap().path();
        let single = ["tests.rs", "provider/tests.rs"].map(|file| module.join(file));
        files.extend(single.into_iter().filter(|file| file.exists()));
        let folder = fs::read_dir(module.join("tests")).into_iter().flatten();
        files.extend(folder.map(|file| file.unwrap().path()));
    }
    let tests: String = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let untested: Vec<_> = reference::states::manual(&REGISTRY, &[])
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| !tests.contains(name))
        .collect();
    assert_eq!(untested, [""; 0]);
}

/// Without the declaration, a `watch` would silently be taken as `require`.
#[test]
fn a_module_declares_mod_watch_just_if_it_has_one() {
    for module in fs::read_dir(repository("crates/modules/src")).unwrap() {
        let module = module.unwrap().path();
        let folder = fs::read_dir(module.join("states")).into_iter().flatten();
        let files = folder.map(|file| file.unwrap().path()).chain([module.join("states.rs")]);
        let source: String = files.filter_map(|file| fs::read_to_string(file).ok()).collect();
        let name = module.file_name().unwrap().to_str().unwrap();
        assert_eq!(REGISTRY.has_mod_watch(name), source.contains("fn mod_watch"), "{name}");
    }
}

#[test]
fn every_stand_in_for_lint_is_json() {
    for function in REGISTRY.functions() {
        if let InLint::StandIn(json) = function.in_lint {
            assert!(serde_json::from_str::<Json>(json).is_ok(), "{}", function.name);
        }
    }
}

#[test]
fn a_secret_argument_is_known_by_its_position_too() {
    let cases = [
        ("cmd.run", 2),
        ("cmd.rnu", 2),
        ("cmd.script", 3),
        ("http.query", 4),
        ("state.show_top", 2),
        ("state.highstate", 3),
        ("state.apply", 4),
        ("state.single", 5),
    ];
    for (function, position) in cases {
        let mut words = vec![String::from("plain"); 6];
        let call = Call { function: function.into(), words: words.clone(), ..Call::default() };
        words[position] = OMITTED.into();
        assert_eq!(without_secrets(&call, &REGISTRY).words, words, "{function}");
    }
}
