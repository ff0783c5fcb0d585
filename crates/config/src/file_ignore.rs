//! `file_ignore_glob` and `file_ignore_regex`: the paths that the file server hides.

use brine_sls::pattern::{Pattern, PatternError};
use brine_sls::yaml::Node;

use crate::settings::Settings;
use crate::{ConfigError, values};

#[derive(Clone, Debug)]
pub struct FileIgnore(Vec<Pattern>);

fn patterns(
    parse: fn(&str) -> Result<Pattern, PatternError>,
) -> impl Fn(&Node) -> Result<Vec<Pattern>, String> {
    move |node| {
        let mut patterns = Vec::new();
        // As in Salt, `False` and an empty string turn the setting off.
        for item in values::items(node).iter().filter(|item| item.to_json() != false) {
            match values::text(item)? {
                "" => {}
                text => patterns.push(parse(text).map_err(|error| format!("{text:.80}: {error}"))?),
            }
        }
        Ok(patterns)
    }
}

impl FileIgnore {
    pub(crate) fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let globs = settings.take("file_ignore_glob", patterns(Pattern::glob))?;
        let regexes = settings.take("file_ignore_regex", patterns(Pattern::regex_anywhere))?;
        Ok(Self(globs.into_iter().chain(regexes).flatten().collect()))
    }

    pub fn matches(&self, path: &str) -> Result<bool, String> {
        self.0.iter().try_fold(false, |found, pattern| {
            let failed = |error| format!("in file_ignore_regex, {error}");
            Ok(found || pattern.matches(path).map_err(failed)?)
        })
    }
}
