//! Finds one file's checksum in a file of checksums, such as `SHA256SUMS`.

use super::hash::SourceHash;

/// How well a line's name fits a wanted path. A greater value is a better fit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    /// How many components at the ends of the two paths agree.
    shared: usize,
    /// The line's name has no other components: `initrd` fits `x/initrd` better than `y/initrd`
    /// does.
    is_whole: bool,
    /// No number at the start of the name had to be taken for a size.
    is_verbatim: bool,
}

struct Line {
    sum: SourceHash,
    /// Empty where the line has only a sum.
    name: String,
    /// The name without a leading number, which in Debian's `.dsc` and `Release` files is the size.
    name_after_size: Option<String>,
}

impl Line {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start_matches('\u{feff}').trim();
        // GNU's tools begin a line with a backslash if they have escaped its name.
        let (sum, name) = split(line.strip_prefix('\\').unwrap_or(line))?;
        let name = if line.starts_with('\\') { unescape(name) } else { name.into() };
        let sized = name.split_once(' ').filter(|(size, _)| size.parse::<u64>().is_ok());
        Some(Self { sum, name_after_size: sized.map(|(_, name)| name.trim().into()), name })
    }

    fn likeness(&self, wanted: &str) -> Likeness {
        let likeness = |name: &String, is_verbatim| {
            let shared = names_last_first(name).zip(names_last_first(wanted));
            let count = shared.take_while(|(one, other)| one == other).count();
            let is_whole = count > 0 && count == names_last_first(name).count();
            Likeness { shared: count, is_whole, is_verbatim }
        };
        self.name_after_size
            .iter()
            .map(|name| likeness(name, false))
            .fold(likeness(&self.name, true), Ord::max)
    }
}

fn names_last_first(path: &str) -> impl Iterator<Item = &str> {
    path.rsplit('/').filter(|name| !["", "."].contains(name))
}

fn unescape(name: &str) -> String {
    let parts = name.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\r", "\r"));
    parts.collect::<Vec<_>>().join("\\")
}

/// The forms are `SUM  NAME`, `SUM *NAME`, `SHA256 (NAME) = SUM`, `NAME SUM`, and a lone sum.
fn split(line: &str) -> Option<(SourceHash, &str)> {
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if let Some(sum) = SourceHash::parse(first).filter(|_| !first.contains('(')) {
        let name = rest.trim_start();
        return Some((sum, name.strip_prefix('*').unwrap_or(name)));
    }
    if let Some((tagged, sum)) = line.rsplit_once('=')
        && let Some((_, name)) =
            tagged.trim_end().strip_suffix(')').and_then(|head| head.split_once('('))
    {
        return Some((SourceHash::parse(sum)?, name));
    }
    let mut words = line.split_whitespace();
    let (word, sum) = words.find_map(|word| Some((word, SourceHash::parse(word)?)))?;
    let (before, after) = line.split_once(word)?;
    let name = if after.trim().is_empty() {
        before.trim_end_matches([' ', '\t', ':', '='])
    } else {
        after
    };
    Some((sum, name.trim().trim_start_matches('*')))
}

/// The checksum that these lines agree on: the strongest, if they have several algorithms. `None`
/// if the lines disagree.
fn agreed(lines: &[&Line]) -> Option<SourceHash> {
    let strongest = &lines.iter().max_by_key(|line| line.sum.0.len())?.sum;
    let differs = |line: &&Line| line.sum.0.len() == strongest.0.len() && line.sum != *strongest;
    let is_one_file = lines.iter().all(|line| line.name == lines[0].name || line.sum == *strongest);
    (is_one_file && !lines.iter().any(differs)).then(|| strongest.clone())
}

/// Finds the checksum for `given`, which is `source_hash_name`, or else for the first of `defaults`
/// that the text names. If the text lists only one file, its name does not matter. The error is a
/// phrase to put after the name of the file of checksums.
pub fn find(text: &str, given: Option<&str>, defaults: &[&str]) -> Result<SourceHash, String> {
    let lines: Vec<Line> = text.lines().filter_map(Line::parse).collect();
    let names: Vec<&str> = given.iter().chain(defaults).copied().collect();
    for name in &names {
        let best = lines.iter().map(|line| line.likeness(name)).max().unwrap_or_default();
        let Likeness { shared, is_whole, .. } = best;
        // The folders in a URL often differ from those in the list, so a default name may match by
        // its end alone. The folders of a given name must match.
        let has_other_folders = !is_whole && shared < names_last_first(name).count();
        if shared > 0 && !(given.is_some() && has_other_folders) {
            let named: Vec<&Line> =
                lines.iter().filter(|line| line.likeness(name) == best).collect();
            return agreed(&named)
                .ok_or_else(|| format!("has several sums that could be for {name}"));
        }
    }
    agreed(&lines.iter().collect::<Vec<_>>())
        .ok_or_else(|| format!("has no sum for {}", names.first().unwrap_or(&"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In `text`, `$A` and `$B` stand for two sums. Returns the letter of the one that is found.
    fn found(text: &str, names: &[&str]) -> String {
        let text = text.replace("$A", &"a".repeat(64)).replace("$B", &"b".repeat(64));
        let text = text.replace("$MD5", &"c".repeat(32));
        find(&text, None, names).map_or_else(|error| error, |sum| sum.0[..1].to_uppercase())
    }

    #[test]
    fn the_line_that_names_the_file_best_gives_its_sum() {
        for (text, name) in [
            ("$A  ./gtk/initrd\n$B  ./net/initrd", "./net/initrd"),
            ("$A  gtk/initrd\n$B  net/initrd", "./net/initrd"),
            ("$A  ./gtk/initrd\n$B  ./net/initrd", "https://example.org/images/net/initrd"),
            ("$A  net/gtk/initrd\n$B  gtk/initrd", "gtk/initrd"),
            ("$A  initrd\n$B  net/initrd", "net/initrd"),
            ("$A  net/initrd\n$B  initrd", "initrd"),
            ("$A  other\n$B  dist/app", "app"),
            ("$A  app.tgz\n$B  my app.tgz", "my app.tgz"),
            ("$A  my app.tgz\n$B  app.tgz", "app.tgz"),
            ("$A  1 app\n$B  2 app", "2 app"),
            ("$A *app\r\n$B *app (1)\r\n", "app (1)"),
            ("SHA256 (app) = $A\nSHA256 (app (1)) = $B", "app (1)"),
            ("SHA2-256(a)= $A\nSHA2-256(b)= $B", "b"),
            ("a sha256=$A\nb c sha256=$B", "b c"),
            ("$A  a\n\\$B  b\\\\n", "b\\n"),
            ("Files:\n $MD5 12 b.tgz\nChecksums-Sha256:\n $A 9 a.tgz\n $B 12 b.tgz", "b.tgz"),
            ("\u{feff}$B\n", "any"),
            ("$B  -\n", "any"),
        ] {
            assert_eq!(found(text, &[name]), "B", "{name} in {text}");
        }
        assert_eq!(found("$A  a\n$B  b", &["missing", "/srv/b", "a"]), "B");
    }

    #[test]
    fn a_sum_is_never_guessed_among_several() {
        let text = "$A  gtk/initrd\n$B  net/initrd";
        assert_eq!(found(text, &["initrd"]), "has several sums that could be for initrd");
        assert_eq!(found(text, &["linux"]), "has no sum for linux");
        assert_eq!(found("$A  a\n$MD5  b", &["c"]), "has no sum for c");
        assert_eq!(found("", &["c"]), "has no sum for c");
    }
}
