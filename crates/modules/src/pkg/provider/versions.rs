//! Parses, matches and compares the versions of packages.

use brine_exec::{Command, Executor, Failure, Result};

use super::Family;

/// Splits `>=1.2` into `>=` and `1.2`. The operator of a plain version is empty.
pub fn comparison(version: &str) -> (&str, &str) {
    let number = version.trim_start_matches(['<', '>', '=', ' ']);
    (version[..version.len() - number.len()].trim().trim_start_matches('='), number)
}

/// Whether an installed version is the wanted one, which may have wildcards. An epoch and a release
/// count only if the wanted version has one.
pub fn is_version(installed: &str, wanted: &str) -> bool {
    let wanted = wanted.strip_prefix("0:").unwrap_or(wanted);
    let full = if wanted.contains(':') { installed } else { without_epoch(installed) };
    let upstream = if wanted.contains('-') { full } else { without_release(full) };
    glob::Pattern::new(wanted).is_ok_and(|glob| glob.matches(full) || glob.matches(upstream))
}

pub fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

pub fn without_release(version: &str) -> &str {
    version.rsplit_once('-').map_or(version, |(upstream, _)| upstream)
}

/// The order of two versions if either is empty, which is older than any other. It needs no
/// command.
pub fn compare_if_empty(first: &str, second: &str) -> Option<i8> {
    (first.is_empty() || second.is_empty()).then(|| first.cmp(second) as i8)
}

/// Asks dpkg or rpm whether `first` is older than `second` (-1), equal to it (0) or newer (1).
pub fn compare(executor: &Executor, first: &str, second: &str) -> Result<i8> {
    if let Some(order) = compare_if_empty(first, second) {
        return Ok(order);
    }
    match Family::find()? {
        Family::Apt => {
            let is = |operator| {
                let words = ["dpkg", "--compare-versions", "--", first, operator, second];
                let done = executor.run(Command::new(words))?;
                if done.code > 1 {
                    return Err(done.failure());
                }
                Ok::<_, Failure>(i8::from(done.code == 0))
            };
            Ok(is("gt")? - is("lt")?)
        }
        Family::Rpm => {
            let script = "%{lua:print(rpm.vercmp(os.getenv('FIRST'), os.getenv('SECOND')))}";
            let command =
                Command::new(["rpm", "--eval", script]).env("FIRST", first).env("SECOND", second);
            let printed = executor.check(command)?;
            printed.trim().parse().map_err(|_| "rpm cannot compare these versions.".into())
        }
    }
}

/// Whether an installed version meets a wanted one, such as `1.2`, `1.2*` or `>=1.2`. With
/// `allows_newer`, a plain `1.2` counts as `>=1.2`.
pub fn satisfies(
    executor: &Executor,
    installed: &str,
    wanted: &str,
    allows_newer: bool,
) -> Result<bool> {
    let (operator, number) = comparison(wanted);
    let is_same = is_version(installed, number);
    if operator.is_empty() && (is_same || !allows_newer || number.contains('*')) {
        return Ok(is_same);
    }
    let installed = if number.contains(':') { installed } else { without_epoch(installed) };
    let order = compare(executor, installed, number)?;
    Ok(match operator {
        "<" => order < 0,
        "<=" => order <= 0,
        ">" => order > 0,
        _ => order >= 0,
    })
}

/// The version of the package in a `.deb` or `.rpm` file.
pub fn of_file(executor: &Executor, path: &str) -> Result<String> {
    let words = match Family::find()? {
        Family::Apt => ["dpkg-deb", "--show", "--showformat=${Version}", path],
        Family::Rpm => {
            ["rpm", "-qp", "--queryformat=%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}", path]
        }
    };
    Ok(executor.check(Command::new(words))?.trim().trim_start_matches("0:").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_may_start_with_a_comparison() {
        let split = ["1:2", "=1:2", "==1:2", ">= 1:2", "<1:2"].map(comparison);
        assert_eq!(split, ["", "", "", ">=", "<"].map(|operator| (operator, "1:2")));
    }

    #[test]
    fn a_version_is_compared_whole_but_for_an_epoch_or_a_release_that_is_not_given() {
        for wanted in ["3.10", "3.10-2", "1:3.10", "1:3.10-2", "3.1*"] {
            assert!(is_version("1:3.10-2", wanted), "{wanted}");
        }
        for wanted in ["3.1", "10", "3.10-1", "2:3.10"] {
            assert!(!is_version("1:3.10-2", wanted), "{wanted}");
        }
        assert!(is_version("3.10-2", "0:3.10-2"));
    }
}
