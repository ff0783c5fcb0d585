//! Questions that templates ask of the host's own tools.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Prepared, in_worker};
use crate::packages::Family;
use crate::worker::{Command, Failure};

#[derive(Deserialize, JsonSchema)]
pub struct Versions {
    /// A version. Empty text is older than any.
    pkg1: String,
    /// Another.
    pkg2: String,
}

pub fn version_cmp(Versions { pkg1, pkg2 }: Versions) -> Result<Prepared, String> {
    if pkg1.is_empty() || pkg2.is_empty() {
        return Ok(Prepared::value(pkg1.cmp(&pkg2) as i8));
    }
    in_worker(move |shell| match Family::find()? {
        Family::Apt => {
            let holds = |operator| match shell.run(Command::new([
                "dpkg",
                "--compare-versions",
                "--",
                &pkg1,
                operator,
                &pkg2,
            ]))? {
                done if done.code > 1 => Err(done.failure()),
                done => Ok::<_, Failure>(i8::from(done.code == 0)),
            };
            Ok((holds("gt")? - holds("lt")?).into())
        }
        Family::Rpm => {
            let script = "%{lua:print(rpm.vercmp(os.getenv('FIRST'), os.getenv('SECOND')))}";
            let printed = shell.check(
                Command::new(["rpm", "--eval", script]).env("FIRST", &pkg1).env("SECOND", &pkg2),
            )?;
            Ok(printed
                .trim()
                .parse::<i8>()
                .map_err(|_| "rpm cannot compare these versions.".to_owned())?
                .into())
        }
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Time {
    /// As for `date`. Default `%A, %d. %B %Y %I:%M%p`.
    format: Option<String>,
}

pub fn time(Time { format }: Time) -> Result<Prepared, String> {
    let format = format!("+{}", format.as_deref().unwrap_or("%A, %d. %B %Y %I:%M%p"));
    in_worker(move |shell| {
        Ok(shell.check(Command::new(["date", &format]))?.trim_end_matches('\n').into())
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct Alternative {
    /// For example `editor`.
    name: String,
}

pub fn alternative(Alternative { name }: Alternative) -> Result<Prepared, String> {
    in_worker(move |_| {
        let target = std::fs::read_link(format!("/etc/alternatives/{name}"));
        Ok(target.map_or(false.into(), |path| path.to_string_lossy().into()))
    })
}
