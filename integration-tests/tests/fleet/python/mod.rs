//! A tree's Python, and Salt's library.

mod environments;
mod grains;
mod library;
mod lint;
mod loader;
mod pillar;
mod promise;
mod rendering;
mod states;

use std::path::PathBuf;

use brine_integration_tests::harness::*;

/// A fleet whose minion `m1` has this config too.
fn fleet_with(minion_config: &str, master_config: &str) -> Fleet {
    let mut fleet = Fleet::start_with(0, master_config);
    fleet.configure_minion("m1", &format!("mine_enabled: false\n{minion_config}"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    fleet
}

/// A fleet with Python and no Salt, whatever this machine has.
fn without_salt() -> Option<Fleet> {
    Some(fleet_with(&format!("python: {}", needs::python()?.display()), ""))
}

/// The interpreter in a folder that a script has set up under `target/`.
fn interpreter(folder: &str, script: &str) -> Option<PathBuf> {
    let python = repository(&format!("target/{folder}/bin/python"));
    needs::have(&format!("the Python that scripts/{script} sets up"), python.exists())
        .then_some(python)
}

fn salt_3008() -> Option<PathBuf> {
    interpreter("salt", "salt-venv")
}

fn with_salt(python: PathBuf) -> Fleet {
    fleet_with(&format!("python: {}", python.display()), "")
}

#[track_caller]
fn call(fleet: &Fleet, words: &[&str]) -> Record {
    fleet.call(&[&["m1"], words].concat())
}

fn stderr_of(fleet: &Fleet, run: &Record) -> String {
    fleet.brine(&["jobs", "output", run.field("jid"), "m1", "--stderr"]).stdout
}
