//! Shell completion. The shell's script calls the binary, which knows the functions and can ask
//! the master for the minions.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use brine_config::MasterConfig;
use brine_messages::v1::KeyState;
use brine_modules::REGISTRY;
use brine_proto::client::Client;
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, CompletionCandidate};

/// `BRINE_COMPLETE=bash brine` prints the script for that shell.
const VARIABLE: &str = "BRINE_COMPLETE";
/// How long to wait for the master's list of minions. Nobody waits longer after pressing Tab.
const MASTER_TIMEOUT: Duration = Duration::from_secs(2);

/// If the shell has called the binary for completions, prints them and exits.
pub fn answer_if_asked(grammar: fn() -> clap::Command) {
    CompleteEnv::with_factory(grammar).var(VARIABLE).complete();
}

/// The completion script that a package installs. It expects `brine` to be in the `PATH`.
pub fn script(shell: &str) -> io::Result<Vec<u8>> {
    let shells = Shells::builtins();
    let mut script = Vec::new();
    let shell = shells.completer(shell).ok_or(io::ErrorKind::NotFound)?;
    shell.write_registration(VARIABLE, "brine", "brine", "brine", &mut script)?;
    Ok(script)
}

/// The words of the command line that is being completed.
fn typed_words() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The ids of the accepted minions, or none if the master does not answer.
pub fn minions() -> Vec<CompletionCandidate> {
    let named = typed_words()
        .windows(2)
        .rfind(|pair| ["-c", "--config-dir"].contains(&&*pair[0]))
        .map(|pair| PathBuf::from(&pair[1]));
    let dir = named
        .or(std::env::var_os("BRINE_CONFIG_DIR").map(Into::into))
        .unwrap_or(brine_config::DEFAULT_DIR.into());
    let list_minions = || {
        let mut client = Client::new(MasterConfig::load(&dir).ok()?.base.run_dir);
        crate::runtime::new().ok()?.block_on(async {
            tokio::time::timeout(MASTER_TIMEOUT, client.minions()).await.ok()?.ok()
        })
    };
    let accepted = list_minions()
        .into_iter()
        .flatten()
        .filter(|minion| minion.key_state() == KeyState::Accepted);
    accepted.map(|minion| CompletionCandidate::new(minion.id)).collect()
}

pub fn functions() -> Vec<CompletionCandidate> {
    REGISTRY.functions().map(|function| function.name).map(CompletionCandidate::new).collect()
}

/// `NAME=` for each argument of the function that has been typed.
pub fn keywords() -> Vec<CompletionCandidate> {
    let names =
        typed_words().iter().map(|word| argument_names(word)).find(|names| !names.is_empty());
    names.into_iter().flatten().map(|name| CompletionCandidate::new(format!("{name}="))).collect()
}

pub fn runners() -> Vec<CompletionCandidate> {
    brine_frontend::salt::runner_names().map(CompletionCandidate::new).collect()
}

/// The names of a function's arguments.
fn argument_names(function: &str) -> Vec<String> {
    let parameters = REGISTRY.function(function).map(|function| (function.parameters)());
    parameters.into_iter().flatten().map(|parameter| parameter.name.clone()).collect()
}
