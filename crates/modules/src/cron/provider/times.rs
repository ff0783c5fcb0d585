//! The five time fields of a job, with Salt's random values.

use std::ops::RangeInclusive;

/// Each field's name, its valid values, and the values that `random` draws from.
const FIELDS: [(&str, RangeInclusive<u8>, RangeInclusive<u8>); 5] = [
    ("minute", 0..=59, 0..=59),
    ("hour", 0..=23, 0..=23),
    ("daymonth", 1..=31, 1..=28),
    ("month", 1..=12, 1..=12),
    ("dayweek", 0..=7, 0..=6),
];

/// The values to draw from, if `given` is `random` or a range such as `0:10`.
fn choices(field: usize, given: &str) -> Result<Option<RangeInclusive<u8>>, String> {
    let (name, possible, usual) = &FIELDS[field];
    if given.eq_ignore_ascii_case("random") {
        return Ok(Some(usual.clone()));
    }
    let Some((one, other)) = given.split_once(':') else { return Ok(None) };
    let number = |text: &str| text.parse().ok().filter(|number| possible.contains(number));
    match number(one).zip(number(other)) {
        Some((one, other)) => Ok(Some(one.min(other)..=one.max(other))),
        None => Err(format!(
            "the random range of `{name}` must be two numbers from {} to {}, as in '1:5'",
            possible.start(),
            possible.end()
        )),
    }
}

/// The fields to write for the `given` arguments. A field of `old`, the job's current times, is
/// kept if it fits the argument, so that a random value is drawn only once.
pub fn resolve(given: [&str; 5], old: &[&str]) -> Result<Vec<String>, String> {
    let field = |(at, given): (usize, &str)| {
        let old = old.get(at).copied().unwrap_or_default();
        Ok(match choices(at, given)? {
            Some(range) if old.parse().is_ok_and(|number| range.contains(&number)) => old.into(),
            Some(range) => fastrand::u8(range).to_string(),
            // Salt writes names such as `MON` in lower case, and that is no reason for a change.
            None if old.eq_ignore_ascii_case(given) => old.into(),
            None => given.into(),
        })
    };
    given.into_iter().enumerate().map(field).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_random_value_is_drawn_from_its_range_and_kept_while_it_fits() {
        let given = ["10:9", "random", "5:5", "*/2", "MON"];
        let first = resolve(given, &[]).unwrap();
        assert!(["9", "10"].contains(&&*first[0]) && first[1].parse::<u8>().unwrap() < 24);
        assert_eq!(first[2..], ["5", "*/2", "MON"]);
        assert_eq!(
            resolve(given, &["9", "23", "6", "1", "mon"]).unwrap(),
            ["9", "23", "5", "*/2", "mon"]
        );
    }

    #[test]
    fn a_range_must_be_within_its_field() {
        for hour in ["0:24", "a:2", "1:2:3", ":"] {
            let error = resolve(["*", hour, "*", "*", "*"], &[]).unwrap_err();
            assert!(error.contains("`hour` must be two numbers from 0 to 23"), "{error}");
        }
    }
}
