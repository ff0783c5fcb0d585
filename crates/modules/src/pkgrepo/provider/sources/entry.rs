//! One entry of apt's sources: a line of a `.list` file, or a stanza of a `.sources` file.

use std::ops::Range;

/// A part of an entry. An option has its name in the one-line form, such as `arch` or `arch+`.
#[derive(Clone, Copy, PartialEq)]
pub enum Field<'a> {
    Types,
    Uris,
    Suites,
    Components,
    Option(&'a str),
}

pub const ARCHITECTURES: Field = Field::Option("arch");

impl Field<'_> {
    /// The field's name in a stanza, such as `Signed-By`.
    fn title(self) -> String {
        let option = match self {
            Self::Types => return "Types".into(),
            Self::Uris => return "URIs".into(),
            Self::Suites => return "Suites".into(),
            Self::Components => return "Components".into(),
            Self::Option(option) => option,
        };
        for (sign, word) in [('+', "Add"), ('-', "Remove")] {
            if let Some(name) = option.strip_suffix(sign) {
                return format!("{}-{word}", Field::Option(name).title());
            }
        }
        let capital = |word: &str| {
            let mut letters = word.chars();
            let first = letters.next().map(|first| first.to_ascii_uppercase());
            first.into_iter().chain(letters).collect()
        };
        match option {
            "arch" => "Architectures".into(),
            "lang" => "Languages".into(),
            "target" => "Targets".into(),
            other => other.split('-').map(capital).collect::<Vec<String>>().join("-"),
        }
    }
}

/// The parts of `# deb [OPTIONS] URI SUITE COMPONENTS # comment`.
struct Parts<'a> {
    kind: &'a str,
    options: Vec<(&'a str, &'a str)>,
    uri: &'a str,
    suite: &'a str,
    components: Vec<&'a str>,
    /// The line up to the end of the suite.
    head: &'a str,
    /// What follows the last word.
    tail: &'a str,
}

fn uncommented(line: &str) -> &str {
    line.trim_start_matches(['#', ' ', '\t'])
}

impl<'a> Parts<'a> {
    fn of(line: &'a str) -> Option<Self> {
        let start = line.len() - uncommented(line).len();
        let bare = uncommented(line).split('#').next()?.trim_end();
        let end = start + bare.len();
        let (kind, rest) =
            bare.split_once([' ', '\t']).filter(|(kind, _)| ["deb", "deb-src"].contains(kind))?;
        let (options, rest) = rest
            .trim_start()
            .strip_prefix('[')
            .map_or(Some(("", rest)), |rest| rest.split_once(']'))?;
        let (uri, rest) = rest.trim_start().split_once([' ', '\t'])?;
        let suite = rest.split_whitespace().next()?;
        let components = &rest.trim_start()[suite.len()..];
        Some(Self {
            kind,
            options: options
                .split_whitespace()
                .map(|option| option.split_once('=').unwrap_or((option, "")))
                .collect(),
            uri,
            suite,
            components: components.split_whitespace().collect(),
            head: &line[..end - components.len()],
            tail: &line[end..],
        })
    }

    fn get(&self, field: Field) -> Vec<&'a str> {
        match field {
            Field::Types => vec![self.kind],
            Field::Uris => vec![self.uri],
            Field::Suites => vec![self.suite],
            Field::Components => self.components.clone(),
            Field::Option(name) => {
                let own = self.options.iter().filter(|(own, _)| *own == name);
                own.flat_map(|(_, values)| values.split(',')).collect()
            }
        }
    }

    /// The line, with new values for a field.
    fn with(mut self, field: Field<'a>, values: &[&'a str]) -> String {
        let joined = values.join(",");
        let mut options = self.options.clone();
        match field {
            Field::Types => self.kind = values.first().unwrap_or(&self.kind),
            Field::Uris => self.uri = values.first().unwrap_or(&self.uri),
            Field::Suites => self.suite = values.first().unwrap_or(&self.suite),
            Field::Components => self.components = values.to_vec(),
            Field::Option(name) => {
                let at = options.iter().position(|(own, _)| *own == name).unwrap_or(options.len());
                options.retain(|(own, _)| *own != name);
                options.splice(at..at, (!values.is_empty()).then_some((name, &*joined)));
            }
        }
        let options: Vec<String> =
            options.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let options =
            if options.is_empty() { String::new() } else { format!("[{}] ", options.join(" ")) };
        let indent = &self.head[..self.head.len() - uncommented(self.head).len()];
        let head = match field {
            Field::Components => self.head.into(),
            _ => format!("{indent}{} {options}{} {}", self.kind, self.uri, self.suite),
        };
        let components: String = self.components.iter().flat_map(|name| [" ", name]).collect();
        format!("{head}{components}{}", self.tail)
    }
}

/// An entry keeps its text, so that a change to one field leaves the others as they were written.
#[derive(Clone, PartialEq)]
pub enum Entry {
    Line(String),
    Stanza(Vec<String>),
}

/// The range of a stanza's field: the line with its title, and those that continue it.
fn find_field(lines: &[String], title: &str) -> Option<Range<usize>> {
    let is_own = |line: &String| {
        line.split_once(':').is_some_and(|(own, _)| own.trim_end().eq_ignore_ascii_case(title))
    };
    let start = lines.iter().position(is_own)?;
    let following = (start + 1..).zip(&lines[start + 1..]);
    let inside = following.take_while(|(_, line)| line.starts_with([' ', '\t', '#']));
    let last = inside.filter(|(_, line)| !line.starts_with('#')).last();
    Some(start..last.map_or(start, |(at, _)| at) + 1)
}

fn values_in<'a>(lines: &'a [String], title: &str) -> Vec<&'a str> {
    let own = &lines[find_field(lines, title).unwrap_or_default()];
    let first = own.first().and_then(|line| Some(line.split_once(':')?.1));
    let further = own.iter().skip(1).filter(|line| !line.starts_with('#')).map(String::as_str);
    first.into_iter().chain(further).flat_map(str::split_whitespace).collect()
}

/// Replaces a stanza's field, or appends it. Comments within the field are kept, after it.
fn set_in(lines: &mut Vec<String>, title: &str, values: &[&str]) {
    let range = find_field(lines, title).unwrap_or(lines.len()..lines.len());
    let comments = lines[range.clone()].iter().filter(|line| line.starts_with('#')).cloned();
    let own = (!values.is_empty()).then(|| format!("{title}: {}", values.join(" ")));
    let new: Vec<String> = own.into_iter().chain(comments).collect();
    lines.splice(range, new);
}

impl Entry {
    /// Parses the one-line form. A line that is commented out is an entry too: a disabled one.
    pub fn of_line(line: &str) -> Option<Self> {
        Parts::of(line).map(|_| Self::Line(line.into()))
    }

    pub fn is_line(&self) -> bool {
        matches!(self, Self::Line(_))
    }

    pub fn text(&self) -> String {
        match self {
            Self::Line(line) => line.clone(),
            Self::Stanza(lines) => lines.join("\n"),
        }
    }

    pub fn get(&self, field: Field) -> Vec<&str> {
        match self {
            Self::Line(line) => Parts::of(line).map(|parts| parts.get(field)).unwrap_or_default(),
            Self::Stanza(lines) => values_in(lines, &field.title()),
        }
    }

    /// The names of a line's options. For a stanza the list is empty, as no caller needs them.
    pub fn options(&self) -> Vec<&str> {
        let Self::Line(line) = self else { return Vec::new() };
        Parts::of(line).into_iter().flat_map(|parts| parts.options).map(|(name, _)| name).collect()
    }

    /// A copy with new values for one field. With no values, the field is left out.
    pub fn with(&self, field: Field, values: &[&str]) -> Self {
        match self.clone() {
            same if self.get(field) == values => same,
            Self::Line(line) => {
                Self::Line(Parts::of(&line).map_or(line.clone(), |parts| parts.with(field, values)))
            }
            Self::Stanza(mut lines) => {
                set_in(&mut lines, &field.title(), values);
                Self::Stanza(lines)
            }
        }
    }

    pub fn is_enabled(&self) -> bool {
        const NO: [&str; 6] = ["no", "false", "without", "off", "disable", "0"];
        match self {
            Self::Line(line) => !line.trim_start().starts_with('#'),
            Self::Stanza(lines) => {
                !NO.contains(&&*values_in(lines, "Enabled").concat().to_lowercase())
            }
        }
    }

    pub fn with_enabled(&self, enabled: bool) -> Self {
        match self.clone() {
            same if self.is_enabled() == enabled => same,
            Self::Line(line) if enabled => Self::Line(uncommented(&line).into()),
            Self::Line(line) => Self::Line(format!("# {line}")),
            Self::Stanza(mut lines) => {
                set_in(&mut lines, "Enabled", &[if enabled { "yes" } else { "no" }]);
                Self::Stanza(lines)
            }
        }
    }

    pub fn to_stanza(&self) -> Self {
        let basics = [Field::Types, Field::Uris, Field::Suites, Field::Components];
        let fields = basics.into_iter().chain(self.options().into_iter().map(Field::Option));
        let stanza = fields
            .fold(Self::Stanza(Vec::new()), |stanza, field| stanza.with(field, &self.get(field)));
        stanza.with_enabled(self.is_enabled())
    }
}
