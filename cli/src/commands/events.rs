//! `brine events`: prints the master's events as they come.

use brine_frontend::records;
use brine_messages::v1::Event;
use brine_proto::client::{Client, Events, Heard, Since};

use super::ctrl_c::CtrlC;
use crate::args::{EventsArgs, Out};
use crate::display;
use crate::failure::Failure;

pub async fn run(client: &Client, args: &EventsArgs) -> Result<(), Failure> {
    let start = args.pattern.split(['*', '?', '[']).next().unwrap_or_default();
    if !start.starts_with("brine/") && !"brine/".starts_with(start) {
        return Err(Failure::usage(
            "every topic starts with brine/, as in 'brine/job/*/ret/*'; for Salt's tags, use `brine run state.event`",
        ));
    }
    CtrlC::catch()?;
    let mut events =
        Events::connect(client.another(), &args.pattern, args.since.unwrap_or(Since::Now)).await?;
    display::note("Listening for events. Ctrl-C stops.");
    for _ in 0..args.count.map_or(u64::MAX, u64::from) {
        let (topic, event) = next(&mut events).await?;
        let record = records::event(&topic, event);
        match args.format.out {
            Out::Highstate | Out::Nested | Out::Grouped | Out::Txt => display::print(&format!(
                "{}\t{}\n",
                display::escape_line(&topic),
                display::json_line(&record["data"])
            ))?,
            // Print each event as a list item, so that the whole output is one YAML document.
            Out::Yaml => display::print_value(&vec![record].into(), Out::Yaml)?,
            out => display::print_value(&record, out)?,
        }
    }
    Ok(())
}

/// Waits for the next event and its topic. A gap in the events only prints a warning.
pub async fn next(events: &mut Events) -> Result<(String, Event), Failure> {
    loop {
        match events.next().await? {
            Heard::Event { topic, event } => return Ok((topic, event)),
            Heard::Missed => display::note(
                "warning: events are missing here: the master no longer keeps them, or never had the number after --since",
            ),
        }
    }
}
