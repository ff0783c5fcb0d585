//! Tells a job's command line from a subcommand's. Flags may stand anywhere in either.

use std::ffi::OsString;
use std::path::Path;

use brine_sls::suggest;
use clap::Parser;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::args::{CommandArgs, JobArgs};
use crate::failure::{Exit, Failure};

/// These yield to a minion of the same name when a function follows.
const SERVICES: &[&str] = &["master", "minion"];
const SUBCOMMANDS: &[&str] = &["demo", "key", "minions", "jobs", "events", "service", "bootstrap"];
/// Kept free, so that no later version changes what a command line means.
const RESERVED: &[&str] = &["cp", "call", "doc", "lint", "token"];
/// The flags whose value may be the next word.
const TAKES_VALUE: &[&str] = &[
    "-c",
    "--config-dir",
    "-t",
    "--timeout",
    "--deadline",
    "--out",
    "--output",
    "-l",
    "--log-level",
    "--backup",
    "--restore",
    "-n",
    "--limit",
    "--log-file",
    "--pid-file",
    "--default-user",
    "--master",
    "--master-finger",
    "--token",
    "--id",
];

/// Flags of `salt` that Brine lacks.
const SALT_FLAGS: &str = "-E --pcre -G --grain -P --grain-pcre -S --ipcidr -N --nodegroup -C --compound \
    -I --pillar -J --pillar-pcre -b --batch --batch-size --batch-wait --failhard --subset -v --verbose \
    --show-jid --summary --preview-target --out-file --state-output --state-verbose -l --log-level";

pub enum Invocation {
    Job(JobArgs),
    Command(CommandArgs),
}

/// Whether a minion with this id must be named after `-L` or `--`.
pub fn is_shadowed(id: &str) -> bool {
    SUBCOMMANDS.contains(&id) || RESERVED.contains(&id)
}

pub fn parse(mut arguments: Vec<OsString>) -> Result<Invocation, Failure> {
    let called = |tool: &str| arguments.first().is_some_and(|name| Path::new(name).ends_with(tool));
    let is_salt = called("salt");
    if let Some(tool) = ["salt-call", "salt-cp", "salt-run"].into_iter().find(|tool| called(tool)) {
        return Err(Failure::usage(format!("this version of Brine cannot stand in for {tool}")));
    }
    if called("salt-key") {
        arguments.insert(1, "key".into());
    }
    let words = if is_salt { Vec::new() } else { bare_words(&arguments) };
    let mut is_job = true;
    let parsed = match words.as_slice() {
        [(_, name), ..] if RESERVED.contains(&name.as_str()) => {
            return Err(Failure::usage(format!(
                "this version has no `brine {name}`; for a minion of that name, use `brine -L {name} …`"
            )));
        }
        [(place, name)] if name == "help" => {
            arguments[*place] = "--help".into();
            JobArgs::try_parse_from(arguments).map(Invocation::Job)
        }
        [(place, name), rest @ ..]
            if SUBCOMMANDS.contains(&name.as_str())
                || (SERVICES.contains(&name.as_str()) && rest.is_empty()) =>
        {
            is_job = false;
            arguments[1..=*place].rotate_right(1);
            // The same for an action, so that its flags may stand before it too.
            match rest.first() {
                Some((place, _)) if name == "jobs" || name == "service" => {
                    arguments[2..=*place].rotate_right(1)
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
            if rest.first().is_none_or(|(_, function)| !function.contains('.')) =>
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
    parsed.map_err(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        if let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
            && error.kind() == ErrorKind::UnknownArgument
            && is_job
            && SALT_FLAGS.split(' ').any(|known| known == flag)
        {
            return Failure::usage(format!(
                "this version of Brine lacks Salt's {flag}: `brine --help` lists its flags. If it belongs \
                 to the command, put the whole command in quotes."
            ));
        }
        let _ = error.print();
        Failure::new(Exit::Usage, "")
    })
}

/// The words that are neither flags nor their values, with their places. None if `-L` or `--`
/// comes before the first.
fn bare_words(arguments: &[OsString]) -> Vec<(usize, String)> {
    let mut words = Vec::new();
    let mut rest = arguments.iter().map(|argument| argument.to_string_lossy()).enumerate().skip(1);
    while let Some((place, word)) = rest.next() {
        match &*word {
            "-L" | "--list" | "--" if words.is_empty() => break,
            flag if TAKES_VALUE.contains(&flag) => drop(rest.next()),
            flag if flag.starts_with('-') => {}
            _ => words.push((place, word.into_owned())),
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
            Invocation::Job(job) => Some(job.target),
            Invocation::Command(_) => None,
        }
    }

    #[test]
    fn a_flag_of_salt_that_is_missing_is_named_as_such() {
        let failure = parse(["salt", "-G", "os:Debian", "test.ping"].map(Into::into).into()).err();
        assert!(failure.unwrap().message.contains("lacks Salt's -G"));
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
