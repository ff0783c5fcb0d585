//! Keeps the spelling of scalars in a file that is read and written again. Readers of YAML disagree
//! on scalars such as `0644`, `yes`, `1.10` and `2024-01-01`, so only the original spelling keeps
//! the file's meaning for all of them.

use serde_json::Value as Json;

use super::{Kind, Node, YamlError, anchors, emit, scalar};

/// Whether [`emit`] would spell a plain scalar differently. Folding long text does not count.
fn is_respelled(text: &str) -> bool {
    let value = scalar::resolve(text);
    let written = emit(&value);
    let is_one_word = !text.is_empty() && !text.contains(['\n', ',', '[', ']', '{', '}']);
    is_one_word && written.trim_end() != text && (!value.is_string() || written.starts_with('\''))
}

/// Marks each value of `data` that is unchanged from `original`, so that [`emit`] keeps its
/// spelling. Fails if a key would be spelled differently, as keys cannot be marked.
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
                    return Err(YamlError::new(key.line, message));
                }
                keep_spelling(value, node)?;
            }
        }
        _ => {}
    }
    Ok(())
}
