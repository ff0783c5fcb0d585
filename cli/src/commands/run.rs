//! `brine run`, also known as `salt-run`: calls one of Salt's runners.

use brine_frontend::salt::{self, RunnerArguments, RunnerCall, Translator};
use brine_proto::client::{Client, Events, Since};
use brine_sls::pattern::Pattern;

use super::ctrl_c::CtrlC;
use super::events;
use crate::args::RunArgs;
use crate::display;
use crate::failure::Failure;

pub async fn run(client: &mut Client, args: &RunArgs) -> Result<(), Failure> {
    let call = RunnerCall::bind(&args.function, &args.arguments)?;
    if args.function == salt::EVENT_RUNNER {
        return print_events(client, call.arguments()).await;
    }
    let warn = |text: &str| display::note(&format!("warning: {text}"));
    let value = call.run(client, args.timeout, warn).await?;
    Ok(display::print_value(&value, args.format.out)?)
}

async fn print_events(client: &mut Client, arguments: &RunnerArguments) -> Result<(), Failure> {
    let pattern = arguments.parsed("tagmatch", Pattern::glob)?;
    let quiet = arguments.flag("quiet")?;
    let pretty = arguments.flag("pretty")?;
    // As in Salt, a negative count means no limit.
    let mut left = arguments
        .parsed("count", str::parse::<i64>)?
        .and_then(|count| u64::try_from(count).ok())
        .unwrap_or(u64::MAX);
    CtrlC::catch()?;
    let mut stream = Events::connect(client.another(), "brine/", Since::Now).await?;
    display::note("Listening for events. Ctrl-C stops.");
    let mut translator = Translator::new(u64::MAX);
    while left > 0 {
        let (_, event) = events::next(&mut stream).await?;
        let Some((tag, mut data)) = translator.translate(client, event).await? else {
            continue;
        };
        if !pattern.as_ref().is_none_or(|pattern| pattern.matches(&tag).unwrap_or(false)) {
            continue;
        }
        if pretty {
            data.sort_all_objects();
        }
        if !quiet {
            display::print(&format!(
                "{}\t{}\n",
                display::escape_line(&tag),
                display::json(&data, if pretty { 4 } else { -1 })
            ))?;
        }
        left -= 1;
    }
    Ok(())
}
