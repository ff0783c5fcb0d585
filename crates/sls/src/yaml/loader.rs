//! Builds a tree of [`Node`]s from the parser's events, with limits on its depth and size.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle};

use super::{Key, Kind, Node, YamlError, tag};

const MAX_DEPTH: usize = 64;
/// The most bytes that a tree may take, with every alias expanded.
const MAX_WEIGHT: usize = 64 << 20;

/// Reads one document. An empty one is null.
pub fn parse(text: &str) -> Result<Node, YamlError> {
    let parser = Parser::new_from_str(text.strip_prefix('\u{feff}').unwrap_or(text));
    let mut loader = Loader { parser, anchors: HashMap::new(), weight: 0 };
    let mut document = None;
    loop {
        match loader.next()? {
            (Event::StreamEnd { .. }, _) => break,
            (event, line) if event.is_node() => {
                let node = loader.node(event, line, 0)?;
                let is_empty = matches!(&node.kind, Kind::Plain(text) if text.is_empty());
                if !is_empty && document.replace(node).is_some() {
                    return fail(line, "a second document starts here: remove the `---` before it");
                }
            }
            _ => {}
        }
    }
    Ok(document.unwrap_or(Node { line: 1, kind: Kind::Plain(String::new()) }))
}

fn fail<T>(line: usize, message: impl Into<String>) -> Result<T, YamlError> {
    Err(YamlError::new(line, message))
}

struct Loader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    /// The bytes of tree so far.
    weight: usize,
}

impl<'a> Loader<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), YamlError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => {
                let message = format!("this is not valid YAML: {}", error.info());
                Err(YamlError { line: error.marker().line(), message, is_yaml_syntax: true })
            }
            None => fail(1, "the YAML ends too soon"),
        }
    }

    fn node(&mut self, event: Event<'a>, line: usize, depth: usize) -> Result<Node, YamlError> {
        self.charge(0, line, depth)?;
        let tag = event.tag().cloned();
        let anchor = event.anchor_id();
        let kind = match event {
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
                Kind::Plain(value.into())
            }
            Event::Scalar { value, .. } => Kind::Quoted(value.into()),
            Event::SequenceStart { .. } => self.list(depth)?,
            Event::MappingStart { style, .. } => {
                self.map(depth, (style == StructureStyle::Flow).then_some(line))?
            }
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return fail(line, "this alias is inside the value that it names");
                };
                self.charge_copy(&node, line, depth)?;
                node.kind
            }
            _ => return fail(line, "a value is missing here"),
        };
        let kind = match tag {
            Some(tag) => tag::apply(&tag, kind).map_err(|message| YamlError::new(line, message))?,
            None => kind,
        };
        let node = Node { line, kind };
        if let Some(anchor) = anchor {
            self.charge_copy(&node, line, depth)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn list(&mut self, depth: usize) -> Result<Kind, YamlError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items)),
                (event, line) => items.push(self.node(event, line, depth + 1)?),
            }
        }
    }

    /// Reads a map's entries. `brace_line` is the line of its `{`, if it has one. An unusual space
    /// before a key on that line is not mistaken indentation.
    fn map(&mut self, depth: usize, brace_line: Option<usize>) -> Result<Kind, YamlError> {
        let mut entries = Vec::new();
        let mut merged = Vec::new();
        let mut names = HashSet::new();
        loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (event, line) => self.node(event, line, depth + 1)?,
            };
            let (event, line) = self.next()?;
            let value = self.node(event, line, depth + 1)?;
            let is_plain = matches!(key.kind, Kind::Plain(_));
            match key.kind {
                Kind::Plain(name) if name == "<<" => merge(value, &mut merged)?,
                Kind::Plain(name)
                    if name.starts_with(super::is_false_space) && brace_line != Some(key.line) =>
                {
                    return fail(key.line, "this key is not indented as it seems to be");
                }
                Kind::Plain(name) | Kind::Quoted(name) => {
                    if !names.insert(name.clone()) {
                        return fail(key.line, format!("the key {name:?} comes twice: remove one"));
                    }
                    entries.push((Key { line: key.line, name, is_plain }, value));
                }
                _ => return fail(key.line, "a key must be text, not a list or a map"),
            }
        }
        merged.retain(|(key, _)| names.insert(key.name.clone()));
        merged.extend(entries);
        Ok(Kind::Map(merged))
    }

    /// Counts one node against the limits.
    fn charge(&mut self, text_len: usize, line: usize, depth: usize) -> Result<(), YamlError> {
        self.weight += size_of::<Node>() + text_len;
        if depth > MAX_DEPTH {
            return fail(line, format!("lists and maps may be nested {MAX_DEPTH} deep at most"));
        }
        if self.weight > MAX_WEIGHT {
            return fail(line, "with its aliases expanded, this YAML is larger than 64 MiB");
        }
        Ok(())
    }

    /// Counts the copy that an anchor or an alias makes of a node against the limits.
    fn charge_copy(&mut self, node: &Node, line: usize, depth: usize) -> Result<(), YamlError> {
        self.charge(node.text().map_or(0, str::len), line, depth)?;
        match &node.kind {
            Kind::List(items) => {
                items.iter().try_for_each(|item| self.charge_copy(item, line, depth + 1))
            }
            Kind::Map(entries) => entries.iter().try_for_each(|(key, value)| {
                self.charge(key.name.len(), line, depth)?;
                self.charge_copy(value, line, depth + 1)
            }),
            _ => Ok(()),
        }
    }
}

/// Adds the entries that a merge key (`<<`) brings in.
fn merge(value: Node, into: &mut Vec<(Key, Node)>) -> Result<(), YamlError> {
    match value.kind {
        Kind::Map(entries) => into.extend(entries),
        Kind::List(maps) => maps.into_iter().try_for_each(|map| merge(map, into))?,
        _ => return fail(value.line, "`<<` takes a map, or a list of maps"),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn anchors_and_merge_keys_work() {
        let node = parse("a: &base {x: 1, y: 2}\nb:\n  <<: *base\n  y: '3'\nc:\n").unwrap();
        assert_eq!(
            node.to_json(),
            json!({"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": "3"}, "c": null})
        );
    }

    #[test]
    fn errors_have_their_line() {
        assert_eq!(parse("a: 1\nb: 2\na: 3\n").unwrap_err().line, 3);
        assert_eq!(parse("a: 1\nb: c: d\n").unwrap_err().line, 2);
        assert_eq!(parse("a: 1\n---\nb: 2\n").unwrap_err().line, 3);
    }

    #[test]
    fn an_alias_bomb_and_deep_nesting_hit_a_limit() {
        let mut bomb = String::from("a0: &a0 [x, x, x, x, x, x, x, x]\n");
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
        }
        assert!(parse(&bomb).unwrap_err().message.contains("64 MiB"));
        assert!(parse(&format!("{}{}", "[".repeat(100), "]".repeat(100))).is_err());
    }
}
