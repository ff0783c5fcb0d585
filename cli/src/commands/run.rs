//! `brine run`, also known as `salt-run`: calls one of Salt's runners.

use brine_frontend::salt::{Listen, Runner, RunnerCall, Translator};
use brine_proto::client::{Client, Events, Since};

use super::ctrl_c::CtrlC;
use super::events;
use crate::args::RunArgs;
use crate::display;
use crate::failure::Failure;

pub async fn run(client: &mut Client, args: &RunArgs) -> Result<(), Failure> {
    let call = RunnerCall::bind(&args.function, &args.arguments)?;
    if let Runner::Event(given) = &call.runner {
        return print_events(client, given).await;
    }
    let warn = |text: &str| display::note(&format!("warning: {text}"));
    let value = call.run(client, args.timeout, warn).await?;
    Ok(display::print_value(&value, args.format.out)?)
}

async fn print_events(client: &mut Client, given: &Listen) -> Result<(), Failure> {
    let mut left = given.count();
    CtrlC::catch()?;
    let mut stream = Events::connect(client.another(), "brine/", Since::Now).await?;
    display::note("Listening for events. Ctrl-C stops.");
    let mut translator = Translator::new(u64::MAX);
    while left > 0 {
        let (_, event) = events::next(&mut stream).await?;
        let Some((tag, mut data)) = translator.translate(client, event).await? else {
            continue;
        };
        if !given.wants(&tag) {
            continue;
        }
        if given.pretty {
            data.sort_all_objects();
        }
        if !given.quiet {
            display::print(&format!(
                "{}\t{}\n",
                display::escape_line(&tag),
                display::json(&data, if given.pretty { 4 } else { -1 })
            ))?;
        }
        left -= 1;
    }
    Ok(())
}
