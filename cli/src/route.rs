//! Decides whether a command line is a job (`brine TARGET FUNCTION`) or a subcommand (`brine
//! jobs`), and parses it. Clap cannot decide that, as a target may be any word, and flags may stand
//! anywhere.

use std::ffi::OsString;
use std::path::Path;

use brine_sls::suggest;
use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::args::{CommandArgs, JobArgs};
use crate::failure::{Exit, Failure};

/// Subcommands that are also common minion ids. If a function follows, the word is a target.
const SERVICES: &[&str] = &["master", "minion"];
/// The other subcommands. These words are not read as targets, unless `-L` or `--` comes first.
const SUBCOMMANDS: &[&str] = &[
    "demo",
    "key",
    "token",
    "minions",
    "jobs",
    "events",
    "service",
    "bootstrap",
    "cp",
    "call",
    "run",
    "lint",
    "doc",
];
/// The flags whose value may be the next word, which must not be taken for a subcommand or a
/// target.
const TAKES_VALUE: &str = "-b -c -l -n -t --allow --backup --batch --batch-size --batch-wait --before --config-dir --count \
    --deadline --default-user --delimiter --expires --file-root --pillar-root --grains-file --pillar-file \
    --function --id --limit --log-file --log-level --master --master-finger \
    --max-failures --migrate-to --minion --out --out-file --out-indent --output --output-file --output-indent --pid-file --restore \
    --retry --since --state-output --state_output --state-verbose --state_verbose
    --status --subset --timeout --token --until --user";

/// Flags of Salt's tools that Brine lacks, and what to use instead.
const SALT_FLAGS: &[(&str, &str)] = &[
    ("-R --range", "use -L, or a nodegroup with -N"),
    (
        "--hide-timeout --show-timeout",
        "every run has an outcome; to leave some out, filter --out=jsonl by its status",
    ),
    ("-p --progress", "a terminal gets a progress bar without it"),
    (
        "--batch-safe-limit --batch-safe-size",
        "use -b, and --preview-target to count the minions first",
    ),
    ("--gather-job-timeout", "-t is the wait for an absent minion, and --deadline limits a run"),
    ("--return --return_config --return_kwargs", "subscribe with `brine events`"),
    (
        "-a --auth --eauth --external-auth -T --make-token --username --password",
        "grant local users access with publisher_acl, and others with `brine token create`",
    ),
    ("-d --doc --documentation", "use `brine doc`"),
    ("-V --versions-report", "use --version"),
    ("--args-stdin", "pass the arguments on the command line, or a command's input as stdin="),
    ("--no-parse", "an argument has the type that its function wants, so leave it out"),
    ("--metadata --set-metadata", "give a job a mark of your own with event.send"),
    (
        "--file-root -m --module-dirs",
        "set file_roots in the config, and put programs in its _modules",
    ),
    ("--id --master", "set it in the config that -c names"),
    ("--log-file --log-file-level", "the CLI has no log; --out-file keeps its results"),
    ("--skip-grains --refresh-grains-cache --no-return-event", "leave it out, as it is not needed"),
    (
        "--gen-keys --gen-signature",
        "a minion makes its own key, and `brine key token` gets it accepted",
    ),
];

#[allow(clippy::large_enum_variant)]
pub enum Invocation {
    Job(JobArgs),
    Command(CommandArgs),
}

/// Whether this id is also a subcommand, so that the minion must be targeted after `-L` or `--`.
pub fn is_shadowed(id: &str) -> bool {
    SUBCOMMANDS.contains(&id)
}

/// Parses the process's arguments. Through a symbolic link, the binary also acts as `salt`,
/// `salt-key`, `salt-call`, `salt-cp` or `salt-run`.
pub fn parse(mut arguments: Vec<OsString>) -> Result<Invocation, Failure> {
    let tool = arguments
        .first()
        .and_then(|name| Path::new(name).file_name()?.to_str())
        .unwrap_or_default()
        .to_owned();
    if let Some(command @ ("key" | "call" | "cp" | "run")) = tool.strip_prefix("salt-") {
        arguments.insert(1, command.into());
    }
    // Drop salt-cp's flags for how files are transferred: Brine always sends them in chunks.
    arguments.retain(|word| {
        tool != "salt-cp"
            || !["-C", "--chunked", "-n", "--no-compression"].iter().any(|flag| word == flag)
    });
    let words = if tool == "salt" { Vec::new() } else { bare_words(&arguments) };
    let exists_in_salt = words.first().is_none_or(|(_, name)| {
        !["demo", "lint", "token", "service", "bootstrap", "master", "minion"].contains(&&**name)
    });
    let is_command = |word: &OsString| word.as_encoded_bytes().starts_with(b"cmd.");
    let has_dash_after_cmd = arguments
        .iter()
        .skip_while(|word| !is_command(word))
        .any(|word| word.as_encoded_bytes().starts_with(b"-"));
    let parsed = match words.as_slice() {
        [(index, name)] if name == "help" => {
            arguments[*index] = "--help".into();
            JobArgs::try_parse_from(arguments).map(Invocation::Job)
        }
        [(index, name), rest @ ..]
            if SUBCOMMANDS.contains(&name.as_str())
                || (SERVICES.contains(&name.as_str()) && rest.is_empty()) =>
        {
            // Clap needs the subcommand before its flags, so move it to the front.
            arguments[1..=*index].rotate_right(1);
            // Move the action, as in `jobs show`, forward too, so that its flags may also stand
            // before it.
            match rest.first() {
                Some((index, _)) if ["jobs", "service", "token"].contains(&&**name) => {
                    arguments[2..=*index].rotate_right(1)
                }
                None if name == "jobs"
                    && !arguments.iter().any(|word| word == "-h" || word == "--help") =>
                {
                    arguments.insert(2, "list".into())
                }
                _ => {}
            }
            CommandArgs::try_parse_from(arguments).map(Invocation::Command)
        }
        [(_, word), rest @ ..]
            if rest.first().is_none_or(|(_, function)| !function.contains('.'))
                && !arguments.iter().any(|word| word == "--preview-target") =>
        {
            if let Some(meant) = suggest::closest(word, SUBCOMMANDS.iter().chain(SERVICES).copied())
                .filter(|meant| meant != word)
            {
                return Err(Failure::usage(format!(
                    "`{word}` is not a command: did you mean `brine {meant}`?"
                )));
            }
            JobArgs::try_parse_from(arguments).map(Invocation::Job)
        }
        _ => JobArgs::try_parse_from(arguments).map(Invocation::Job),
    };
    parsed.map_err(|error| usage_failure(&error, exists_in_salt, has_dash_after_cmd))
}

/// Reports clap's error, with a hint where one applies. For `--help` and `--version`, which clap
/// also returns as errors, it prints the text and exits.
fn usage_failure(error: &clap::Error, exists_in_salt: bool, has_dash_after_cmd: bool) -> Failure {
    if !error.use_stderr() {
        error.exit();
    }
    if let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
        && error.kind() == ErrorKind::UnknownArgument
        && let Some(instead) = instead_of_salt_flag(flag)
        && exists_in_salt
    {
        return Failure::usage(format!(
            "Brine lacks Salt's {flag}: {instead}. If it belongs to a command, put the whole command in quotes."
        ));
    }
    let _ = error.print();
    if has_dash_after_cmd {
        crate::display::note(
            "If a word with a dash belongs to the command, put the whole command in quotes.",
        );
    }
    Failure::new(Exit::Usage, "")
}

fn instead_of_salt_flag(flag: &str) -> Option<&'static str> {
    let entry = SALT_FLAGS.iter().find(|(flags, _)| flags.split(' ').any(|known| known == flag));
    entry.map(|(_, instead)| *instead)
}

/// The words that are neither flags nor their values, each with its index in `arguments`. The list
/// is empty if `-L` or `--` comes before the first such word, which is then a target.
fn bare_words(arguments: &[OsString]) -> Vec<(usize, String)> {
    let mut words = Vec::new();
    let mut rest = arguments.iter().map(|argument| argument.to_string_lossy()).enumerate().skip(1);
    while let Some((index, word)) = rest.next() {
        match &*word {
            "-L" | "--list" | "--" if words.is_empty() => break,
            flag if flag.starts_with('-')
                && TAKES_VALUE.split_whitespace().any(|known| known == flag) =>
            {
                drop(rest.next())
            }
            flag if flag.starts_with('-') => {}
            _ => words.push((index, word.into_owned())),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The job's target, or `None` for a subcommand.
    fn target(line: &str) -> Option<String> {
        match parse(line.split(' ').map(Into::into).collect()).unwrap() {
            Invocation::Job(job) => job.target,
            Invocation::Command(_) => None,
        }
    }

    #[test]
    fn a_flag_of_salt_that_is_missing_is_named_as_such() {
        let failure = parse(["salt", "-R", "%web", "test.ping"].map(Into::into).into()).err();
        assert!(failure.unwrap().message.contains("lacks Salt's -R"));
    }

    #[test]
    fn every_flag_that_may_stand_before_an_action_and_takes_a_value_is_known_as_such() {
        let grammar = crate::grammar();
        let others = grammar
            .get_subcommands()
            .filter(|command| !["key", "bootstrap"].contains(&command.get_name()));
        let commands =
            others.flat_map(|command| command.get_subcommands().chain([command])).chain([&grammar]);
        for flag in commands
            .flat_map(clap::Command::get_opts)
            .filter(|flag| !flag.is_hide_set() && flag.get_action().takes_values())
        {
            let names = flag
                .get_long()
                .map(|long| format!("--{long}"))
                .into_iter()
                .chain(flag.get_short().map(|short| format!("-{short}")));
            names.for_each(|name| {
                assert!(TAKES_VALUE.split_whitespace().any(|known| known == name), "{name}")
            });
        }
    }

    #[test]
    fn subcommands_win_except_where_a_minion_is_plainly_meant() {
        for line in [
            "brine master",
            "salt-key -L",
            "brine -c jobs master -l debug",
            "brine --out json key -L",
            "brine jobs --out=jsonl show 1",
            "brine jobs -n 2",
            "brine --stream jobs attach 1",
        ] {
            assert_eq!(target(line), None, "{line}");
        }
        let jobs = [
            ("brine master test.ping", "master"),
            ("brine minion -t 3 test.ping", "minion"),
            ("brine -L jobs test.ping", "jobs"),
            ("brine -- key test.ping", "key"),
            ("/usr/bin/salt events test.ping", "events"),
            ("brine job test.ping", "job"),
            ("brine -t 1 web cmd.run jobs --async", "web"),
        ];
        for (line, expected) in jobs {
            assert_eq!(target(line).as_deref(), Some(expected), "{line}");
        }
    }
}
