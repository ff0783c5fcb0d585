//! Questions that templates ask of the host's own tools.

use brine_exec::{Command, Failure};
use brine_module_api::{Prepared, in_worker};
use schemars::JsonSchema;
use serde::Deserialize;

use super::provider::Family;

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
    in_worker(move |executor| match Family::find()? {
        Family::Apt => {
            let holds = |operator| match executor.run(Command::new([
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
            let printed = executor.check(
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
