//! The topic of each event.

use crate::v1::event::Body;

/// Subscribe to this topic last. The master confirms it with an event, which shows that the earlier
/// subscriptions are in force.
pub const SUBSCRIBED: &str = "brine/subscribed";

pub fn of(event: &Body) -> String {
    match event {
        Body::NewJob(new) => {
            format!("brine/job/{}/new", new.job.as_ref().map_or("", |job| &job.jid))
        }
        Body::Started(run) => format!("brine/job/{}/started/{}", run.jid, run.minion),
        Body::Output(output) => format!("brine/job/{}/output/{}", output.jid, output.minion),
        Body::State(step) => format!("brine/job/{}/state/{}", step.jid, step.minion),
        Body::Ret(run) => format!("brine/job/{}/ret/{}", run.jid, run.minion),
        Body::Late(run) => format!("brine/job/{}/late/{}", run.jid, run.minion),
        Body::Up(link) => format!("brine/minion/{}/up", link.minion),
        Body::Down(link) => format!("brine/minion/{}/down", link.minion),
        Body::Key(change) => format!("brine/key/{}", change.minion),
        Body::Custom(custom) => format!("brine/minion/{}/event/{}", custom.minion, custom.tag),
        Body::Subscribed(_) => SUBSCRIBED.into(),
    }
}

/// Checks a tag for `event.send`. The error gives the rule.
pub fn check_tag(tag: &str) -> Result<(), &'static str> {
    match (1..=256).contains(&tag.len()) && tag.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(()),
        false => Err("A tag has 1 to 256 ASCII characters, and no spaces."),
    }
}
