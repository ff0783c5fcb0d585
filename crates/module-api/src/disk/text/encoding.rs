//! Turns a file's bytes into a string and back, with no loss.

pub const BOM: char = '\u{feff}';
/// A stray byte, which is one that is not valid UTF-8, is decoded to the private-use character at
/// this code point plus the byte's value.
const STRAY: u32 = 0x10_ff00;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Encoding {
    /// Also stands for any other superset of ASCII, whose other bytes pass through as strays.
    #[default]
    Utf8,
    Utf16Le,
    Utf16Be,
}

fn stray_byte(c: char) -> Option<u8> {
    u8::try_from(u32::from(c).checked_sub(STRAY)?).ok().filter(|byte| !byte.is_ascii())
}

fn strays(bytes: &[u8]) -> impl Iterator<Item = char> {
    bytes.iter().filter_map(|byte| char::from_u32(STRAY + u32::from(*byte)))
}

/// A quick test: in UTF-8, every character that stands for a stray byte begins with 0xf4.
fn may_hold_strays(text: &str) -> bool {
    text.as_bytes().contains(&0xf4)
}

fn decode_utf8(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for part in bytes.utf8_chunks() {
        if may_hold_strays(part.valid()) {
            // The file's own use of a private character must not be taken for a stray byte.
            for c in part.valid().chars() {
                match stray_byte(c) {
                    Some(_) => text.extend(strays(c.encode_utf8(&mut [0; 4]).as_bytes())),
                    None => text.push(c),
                }
            }
        } else {
            text += part.valid();
        }
        text.extend(strays(part.invalid()));
    }
    text
}

fn encode_utf8(text: &str) -> Vec<u8> {
    if !may_hold_strays(text) {
        return text.into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match stray_byte(c) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

impl Encoding {
    /// UTF-16 is known by its byte order mark, and by the zero byte of any ASCII character after
    /// it.
    pub fn of(bytes: &[u8]) -> Self {
        let is_wide = bytes.len() == 2 || bytes.contains(&0);
        match bytes {
            [0xff, 0xfe, ..] if is_wide => Self::Utf16Le,
            [0xfe, 0xff, ..] if is_wide => Self::Utf16Be,
            _ => Self::Utf8,
        }
    }

    /// `None` for a binary file.
    pub fn decode(self, bytes: &[u8]) -> Option<String> {
        let text = match self {
            Self::Utf8 => decode_utf8(bytes),
            Self::Utf16Le => decode_utf16(bytes, u16::from_le_bytes)?,
            Self::Utf16Be => decode_utf16(bytes, u16::from_be_bytes)?,
        };
        (!text.contains('\0')).then_some(text)
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Utf8 => encode_utf8(text),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
