//! `brine key`, with `salt-key`'s flags and layout.

use std::io::{self, Write};

use brine_messages::duration::show_time;
use brine_messages::v1::{KeyChange, KeyState, Minion};
use brine_proto::client::Client;
use brine_sls::pattern::Pattern;

use crate::args::{KeyAction, KeyArgs, Out, TokenCommand};
use crate::display::keys::{Key, MASTER_KEY, STATES, print_keys};
use crate::failure::{Exit, Failure};
use crate::{display, route};

pub async fn run(client: &mut Client, args: &KeyArgs) -> Result<(), Failure> {
    let action = &args.action;
    if let Some(TokenCommand::Token { uses, expires }) = args.token {
        if *action != KeyAction::default() {
            return Err(Failure::usage(
                "`brine key token` does nothing to keys: give it on its own",
            ));
        }
        let token = client.create_token(uses, expires).await?;
        writeln!(io::stdout(), "{}", token.token)?;
        display::note(&format!(
            "Set this as join_token in a minion's config. Uses: {uses}. Expires: {}.",
            show_time(token.expires_at_ms)
        ));
        return Ok(());
    }

    let minions = client.minions().await?;
    super::minions::note_if_partial(client).await?;
    let mut keys = keys_of(&minions);
    let glob = |one: &Option<String>, all: bool| one.clone().or(all.then(|| "*".into()));
    let changes = [
        (KeyState::Accepted, glob(&action.accept, action.accept_all)),
        (KeyState::Rejected, glob(&action.reject, action.reject_all)),
        (KeyState::Absent, glob(&action.delete, action.delete_all)),
    ];
    if let Some((state, glob)) = changes.into_iter().find_map(|(state, glob)| Some((state, glob?)))
    {
        return change(client, args, matching(keys, &glob)?, &glob, state).await;
    }
    if let Some(glob) = glob(&action.finger, action.finger_all) {
        keys.push(Key {
            id: MASTER_KEY.into(),
            fingerprint: client.info().await?.fingerprint,
            state: None,
        });
        return Ok(print_keys(&matching(keys, &glob)?, &[], true, args.format.out)?);
    }
    let states = action.list.as_deref().map_or(Ok(STATES.to_vec()), states_named)?;
    keys.retain(|key| key.state.is_some_and(|state| states.contains(&state)));
    print_keys(&keys, &states, false, args.format.out)?;
    display::note_conflicts(&minions);
    Ok(())
}

/// Each id has its own key, and may also have a denied key that has claimed the id.
fn keys_of(minions: &[Minion]) -> Vec<Key> {
    let both = minions.iter().flat_map(|minion| {
        [(&minion.fingerprint, minion.key_state()), (&minion.denied_fingerprint, KeyState::Denied)]
            .map(|(fingerprint, state)| Key {
                id: minion.id.clone(),
                fingerprint: fingerprint.clone(),
                state: Some(state),
            })
    });
    both.filter(|key| !key.fingerprint.is_empty()).collect()
}

fn states_named(name: &str) -> Result<Vec<KeyState>, Failure> {
    let prefixes = [
        ("acc", KeyState::Accepted),
        ("den", KeyState::Denied),
        ("un", KeyState::Pending),
        ("p", KeyState::Pending),
        ("rej", KeyState::Rejected),
    ];
    match prefixes.into_iter().find(|(prefix, _)| name.starts_with(prefix)) {
        Some((_, state)) => Ok(vec![state]),
        None if name == "all" => Ok(STATES.to_vec()),
        None => Err(Failure::usage(format!(
            "-l takes accepted, denied, unaccepted, rejected or all, not {name:?}"
        ))),
    }
}

/// Keeps the keys whose ids match. As in Salt, several globs may be given with commas between them.
fn matching(mut keys: Vec<Key>, globs: &str) -> Result<Vec<Key>, Failure> {
    let patterns: Result<Vec<Pattern>, _> = globs.split(',').map(Pattern::glob).collect();
    let patterns =
        patterns.map_err(|error| Failure::usage(format!("in the key glob '{globs}', {error}")))?;
    keys.retain(|key| patterns.iter().any(|pattern| pattern.matches(&key.id).unwrap_or(false)));
    if keys.is_empty() && globs != "*" {
        return Err(Failure::new(
            Exit::NoMatch,
            format!("The key glob '{globs}' does not match any keys."),
        ));
    }
    Ok(keys)
}

/// Moves the keys to the state `to`, after asking for confirmation. `KeyState::Absent` deletes
/// them.
async fn change(
    client: &mut Client,
    args: &KeyArgs,
    mut keys: Vec<Key>,
    glob: &str,
    to: KeyState,
) -> Result<(), Failure> {
    let other_state = keys.iter().find_map(|key| key.state.filter(|state| *state != to));
    keys.retain(|key| match (key.state, to) {
        (_, KeyState::Absent) | (Some(KeyState::Pending), _) => true,
        (Some(KeyState::Rejected), KeyState::Accepted) => args.include_rejected,
        (Some(KeyState::Denied), KeyState::Accepted) => args.include_denied,
        (Some(KeyState::Accepted), KeyState::Rejected) => args.include_accepted,
        _ => false,
    });
    if let Some(state) = other_state.filter(|_| keys.is_empty() && glob != "*") {
        let flag = match (state, to) {
            (KeyState::Denied, KeyState::Rejected) => "delete it with -d".into(),
            _ => format!("add --include-{}", state.name()),
        };
        let message = format!(
            "The key glob '{glob}' does not match any unaccepted keys. A key that it matches is {}: {flag}.",
            state.name()
        );
        return Err(Failure::new(Exit::NoMatch, message));
    }
    let mut stdout = io::stdout();
    let out = args.format.out;
    if out.is_for_people() {
        if keys.is_empty() {
            let kind = if to == KeyState::Absent { "" } else { "unaccepted " };
            return Ok(writeln!(stdout, "The key glob '{glob}' does not match any {kind}keys.")?);
        }
        writeln!(stdout, "The following keys are going to be {}:", to.name())?;
        print_keys(&keys, &[], false, out)?;
    }
    if !args.yes {
        confirm(to, out)?;
    }

    // Delete an id's denied key first: deleting the id's own key would remove both.
    keys.sort_by_key(|key| {
        (key.id.clone(), to != KeyState::Absent || key.state != Some(KeyState::Denied))
    });
    let change = |key: &Key| KeyChange {
        minion: key.id.clone(),
        fingerprint: key.fingerprint.clone(),
        state: to.into(),
        ..KeyChange::default()
    };
    // Send the state in which each key was listed. The prompt may have waited a long time, and a
    // key that someone else has changed meanwhile must be left alone.
    let changes: Vec<_> = keys.iter().map(|key| (change(key), key.state)).collect();
    let mut made = client.change_keys_from(&changes).await?;
    let missed = keys.len() - made.len();
    made.dedup_by(|a, b| a.minion == b.minion);
    for id in made.iter().map(|change| &change.minion) {
        match out {
            Out::Highstate | Out::Nested | Out::Grouped => {
                writeln!(stdout, "Key for minion {id} {}.", to.name())?
            }
            _ => display::print_value(&serde_json::json!({"minion": id, "state": to.name()}), out)?,
        }
        if to == KeyState::Accepted && route::is_shadowed(id) {
            display::note(&format!(
                "warning: `brine {id}` is a command, so name this minion with `brine -L {id} …`"
            ));
        }
    }
    match missed {
        0 => Ok(()),
        _ => Err(Failure::new(
            Exit::Failed,
            format!(
                "{missed} of the keys were changed by someone else meanwhile, and were left as they are: see `brine key -L`"
            ),
        )),
    }
}

fn confirm(to: KeyState, out: Out) -> Result<(), Failure> {
    if !out.is_for_people() {
        return Err(Failure::usage("with this --out nobody can be asked to confirm: add -y"));
    }
    let yes_by_default = to != KeyState::Absent;
    write!(io::stdout(), "Proceed? {} ", if yes_by_default { "[n/Y]" } else { "[N/y]" })?;
    io::stdout().flush()?;
    let mut answer = String::new();
    if io::stdin().read_line(&mut answer)? == 0 {
        return Err(Failure::usage("there was no answer, so nothing was changed: add -y"));
    }
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        "" if yes_by_default => Ok(()),
        _ => Err(Failure::new(Exit::Failed, "nothing was changed")),
    }
}
