//! Brine's side of `scripts/compare-templates`.
//!
//! It reads a JSON map of `files`, `pillar`, `variables` and `templates`. It prints a map of the
//! `filters` and `tests` that Brine has, and of `results`: for each template its `text` or `error`.

use std::sync::Arc;

use brine_sls::{Facts, InMemory, Keywords, Tree};
use serde_json::{Value as Json, json};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let request: Json = serde_json::from_reader(std::io::stdin().lock())?;
    let files = request["files"].as_object().ok_or("`files` is missing")?.iter();
    let files = files.map(|(path, text)| (path.clone(), text.as_str().unwrap_or_default().into()));
    let host = Arc::new(InMemory(files.collect()));
    let variables: &Keywords = request["variables"].as_object().ok_or("`variables` is missing")?;
    let facts = Facts {
        id: "web1".parse()?,
        grains: json!({}),
        pillar: request["pillar"].clone(),
        opts: json!({}),
        nodegroups: Default::default(),
    };
    let render = |template: &Json| {
        let text = template.as_str().unwrap_or_default();
        // A template can change the pillar, so each gets its own tree.
        match Tree::new(host.clone(), facts.clone()).render_file("base", "case", text, variables) {
            Ok(text) => json!({"text": text}),
            Err(error) => json!({"error": error.to_string()}),
        }
    };
    let templates = request["templates"].as_array().ok_or("`templates` is missing")?;
    let answer = json!({
        "filters": Json::from_iter(brine_sls::filter_names()),
        "tests": Json::from_iter(brine_sls::test_names()),
        "results": Json::from_iter(templates.iter().map(render)),
    });
    println!("{answer}");
    Ok(())
}
