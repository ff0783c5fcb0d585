//! `state.lint`: what a real minion's states need. They go through a dry run for that.

use brine_exec::master::fetch;
use brine_exec::{Executor, Failure, Result, secrets};
use brine_fileserver::local::MAX_READ;
use brine_fileserver::python::GRAINS;
use brine_messages::states;
use brine_module_api::Registry;
use brine_module_api::calls::Provider;
use brine_module_api::state::scope::StateRun;
use brine_module_api::state::task::Task;
use brine_sls::Errors;
use serde_json::{Value as Json, json};

use super::{Needs, Survey};
use crate::check::Checker;
use crate::engine::{Engine, Settings};
use crate::tree::{self, Choice, Opened};
use crate::{MAX_ERRORS, Wanted, gather, learn_secrets};

/// The result names no minion, so that `--out=grouped` puts equal ones together. It is a failure
/// if the states would not be applied.
pub fn of_minion(
    registry: &'static Registry,
    executor: &Executor,
    choice: Choice,
    wanted: &Wanted,
) -> Result<Json> {
    let (mut executor, results) = executor.capturing_states();
    executor.is_in_state_run = true;
    let executor = &executor;
    let choice = Choice { is_test: true, ..choice };
    let Opened { mut tree, caller, saltenv, .. } = tree::open(registry, executor, choice.clone())?;
    let view = tree.view(saltenv.as_deref().unwrap_or("base"));
    let site = caller.at(&view);
    let mut survey = Survey::new(site);
    let checked = gather(&mut tree, wanted, saltenv.as_deref()).and_then(|high| {
        for function in high.functions() {
            survey.add(super::Kind::State, &function, |site| site.state(&function));
        }
        Checker { site, is_strict: true }.tasks(high, None)
    });
    let errors = match checked {
        Ok(mut tasks) => {
            learn_secrets(&tasks);
            tasks.iter().try_for_each(|task| add_with_templates(&mut survey, executor, task))?;
            tasks.iter_mut().for_each(|task| task.common.fire_event = Json::Null);
            // Only a dry run shows what templates import, and what Python makes of its arguments.
            let run = StateRun::new(caller.clone(), executor, tree);
            let _ = Engine::new(&run, choice, &tasks, Settings { is_test: true, failhard: false })
                .run();
            add_uses_of_library(&mut survey, &tasks, &states::fold(&results.take()));
            Vec::new()
        }
        Err(Errors(errors)) => errors,
    };
    survey.add_files(|file| file.folder() == GRAINS);
    let Needs { python, packages, mut library, unserved, .. } = survey.finish();
    if library.is_empty() && executor.library_use().count > 0 {
        library.insert("a call that the tree's Python makes while it renders".into());
    }

    let errors = Vec::from_iter(
        errors.iter().take(MAX_ERRORS).map(|it| secrets::blank_error(&it.to_string())),
    );
    let value = json!({
        "can_drop_salt": library.is_empty() && unserved.is_empty() && errors.is_empty(),
        "needs_python": python,
        "needs_python_packages": packages,
        "needs_salt_library": library,
        "unserved": unserved,
        "errors": errors,
    });
    match errors.is_empty() {
        true => Ok(value),
        false => Err(Failure {
            value: Some(value),
            ..Failure::from("These states would not be applied.")
        }),
    }
}

/// Adds the states that are not the library's own, and have used it all the same.
fn add_uses_of_library(survey: &mut Survey, tasks: &[Task], results: &Json) {
    for task in tasks.iter().filter(|task| task.provider != Some(Provider::Library)) {
        if results[secrets::shown_state_key(&task.key().text())].get("salt_library").is_some() {
            survey
                .needs
                .library
                .insert(format!("a call within {}.{}", task.chunk.module, task.chunk.function));
        }
    }
}

/// A dry run renders only one branch of a file's template, and none if a condition skips its state.
/// So its source is read too.
fn add_with_templates(survey: &mut Survey, executor: &Executor, task: &Task) -> Result<()> {
    survey.add_task(task);
    let engine = task.chunk.data.get("template").and_then(Json::as_str);
    let Some(engine @ ("jinja" | "py")) = engine else { return Ok(()) };
    let minion = executor.minion();
    for mut name in task.sources() {
        let under =
            fetch::list(minion, &name.saltenv, &format!("{}/", name.path.trim_end_matches('/')))?;
        for path in [name.path.clone()].into_iter().chain(brine_fileserver::local::files_of(under))
        {
            name.path = path;
            let bytes = fetch::read(minion, &name, MAX_READ).ok().flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            if engine == "py" {
                survey.add_python(&name.path, &text)
            } else {
                survey.add_template(&text)
            }
        }
    }
    Ok(())
}
