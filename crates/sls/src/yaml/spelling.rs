//! Keeps the meaning of a file that is read and written anew. Readers of YAML disagree on scalars
//! such as `0644`, `yes`, `1.10` and `2024-01-01`, so only their own spelling means the same to all.

use serde_json::Value as Json;

use super::{Kind, Node, YamlError, anchors, emit, scalar};

/// Whether a plain scalar would be written in another way. Text that is only folded is not.
fn is_respelled(text: &str) -> bool {
    let value = scalar::resolve(text);
    let written = emit(&value);
    let is_one_word = !text.is_empty() && !text.contains(['\n', ',', '[', ']', '{', '}']);
    is_one_word && written.trim_end() != text && (!value.is_string() || written.starts_with('\''))
}

/// Has [`emit`] spell each value of `data` that is still as in `original` the way it is spelled
/// there. Fails for a key that would be spelled in another way.
pub fn keep_spelling(data: &mut Json, original: &Node) -> Result<(), YamlError> {
    match (&original.kind, data) {
        (Kind::Plain(text), data) if *data == scalar::resolve(text) && is_respelled(text) => {
            *data = anchors::verbatim(text);
        }
        (Kind::List(nodes), Json::Array(items)) => {
            items.iter_mut().zip(nodes).try_for_each(|(item, node)| keep_spelling(item, node))?;
        }
        (Kind::Map(nodes), Json::Object(entries)) => {
            for (key, node) in nodes {
                let Some(value) = entries.get_mut(&key.to_data()) else { continue };
                if key.is_plain && is_respelled(&key.name) {
                    let written = emit(&scalar::resolve(&key.name));
                    let message = format!("the key {} would become {}", key.name, written.trim());
                    return Err(YamlError { line: key.line, message });
                }
                keep_spelling(value, node)?;
            }
        }
        _ => {}
    }
    Ok(())
}
