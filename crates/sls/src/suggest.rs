//! Finds the name for a "did you mean…?" hint.

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if word.len() > 100 {
        return None;
    }
    let allowed = (word.len() / 4).clamp(1, 3);
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::osa_distance(&word, name), name));
    scored
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_is_suggested() {
        assert_eq!(closest("mdoe", ["name", "mode"]), Some("mode"));
        assert_eq!(closest("run_as", ["cwd", "runas"]), Some("runas"));
        assert_eq!(closest("colour", ["cwd", "runas"]), None);
    }
}
