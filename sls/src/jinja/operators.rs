//! The part of the rewrite that is inside expressions, and the operators that it brings in.

use minijinja::Value;
use minijinja::formatting::{FormatStyle, format};
use minijinja::machinery::Token;
use minijinja::value::{Rest, ValueKind};

use super::rewrite::Word;
use super::{Result, fault, values};

/// After these comes an operand.
pub const KEYWORDS: &[&str] = &["and", "or", "not", "in", "if", "else"];

/// The expression inside one pair of brackets.
#[derive(Default)]
struct Level {
    /// The word at which the current product begins.
    product: usize,
    /// A `__mod(` is open.
    in_mod: bool,
    /// The same two, for a comparison and `__order(`.
    comparison: usize,
    in_order: bool,
    in_own: bool,
}

/// Makes lists and maps changeable, lets `%` format text, and makes `<` strict. The last word ends the tag.
pub fn expressions(words: &mut [Word]) {
    let (mut level, mut outer) = (Level::default(), Vec::new());
    let mut after_operand = false;
    for index in 0..words.len() {
        let previous = index.checked_sub(1).map(|previous| &words[previous]);
        let is_name = previous.is_some_and(|word| {
            matches!(word.token, Token::Dot | Token::Pipe) || word.name() == Some("is")
        });
        let word = &words[index];
        let is_keyword = !is_name && word.name().is_some_and(|name| KEYWORDS.contains(&name));
        let ends_operand = match word.token {
            Token::Ident(name) => !is_keyword && name != "is" && name != "not" && name != "in",
            Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Int128(_)
            | Token::Float(_) => true,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => true,
            _ => false,
        };
        // Two operands in a row, as in `x import y`, are not one expression.
        let is_clause = after_operand
            && matches!(
                word.name(),
                Some("as" | "import" | "with" | "without" | "ignore" | "recursive")
            );
        let (ends_mod, ends_product) = match word.token {
            Token::Ident(_) => (is_keyword || is_clause, is_keyword || is_clause),
            Token::Mul | Token::Div | Token::FloorDiv | Token::Mod => (true, !after_operand),
            Token::Pow => (false, !after_operand),
            Token::Minus => (after_operand, after_operand),
            Token::Dot | Token::Pipe | Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                (false, false)
            }
            Token::Str(_)
            | Token::String(_)
            | Token::Int(_)
            | Token::Int128(_)
            | Token::Float(_) => (false, false),
            _ => (true, true),
        };
        let is_arithmetic = matches!(word.token, Token::Plus | Token::Tilde)
            || (after_operand && matches!(word.token, Token::Minus));
        let comparison = match word.token {
            Token::Lt => Some(", '<', "),
            Token::Lte => Some(", '<=', "),
            Token::Gt => Some(", '>', "),
            Token::Gte => Some(", '>=', "),
            _ => None,
        };
        if ends_mod && std::mem::take(&mut level.in_mod) {
            words[index].before.push(')');
        }
        if comparison.is_some() {
            words[index].replacement = comparison;
            if !std::mem::replace(&mut level.in_order, true) {
                words[level.comparison].before.insert_str(0, " __order(");
            }
        } else if ends_product && !is_arithmetic {
            words[index].before += if std::mem::take(&mut level.in_order) { ")" } else { "" };
            level.comparison = index + 1;
        }
        match words[index].token {
            Token::Mod if after_operand => {
                words[level.product].before.insert_str(0, " __mod(");
                (words[index].replacement, level.in_mod) = (Some(","), true);
            }
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                let in_own = match words[index].token {
                    Token::BracketOpen => !after_operand,
                    Token::BraceOpen => true,
                    _ => false,
                };
                words[index].before += if in_own { " __own(" } else { "" };
                let inner =
                    Level { product: index + 1, comparison: index + 1, in_own, ..Level::default() };
                outer.push(std::mem::replace(&mut level, inner));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                if level.in_own {
                    let is_map = matches!(words[index].token, Token::BraceClose);
                    words[index].replacement = Some(if is_map { "})" } else { "])" });
                }
                level = outer.pop().unwrap_or_default();
            }
            _ if ends_product => level.product = index + 1,
            _ => {}
        }
        after_operand = ends_operand && !is_clause;
    }
}

/// `a < b <= c` comes as `a, '<', b, '<=', c`. The engine would order anything, by its kind.
pub fn order(chain: Rest<Value>) -> Result<bool> {
    let sort = |value: &Value| match value.kind() {
        ValueKind::Bool => ValueKind::Number,
        ValueKind::Iterable => ValueKind::Seq,
        kind => kind,
    };
    for link in chain.windows(3).step_by(2) {
        let (left, right) = (&link[0], &link[2]);
        values::defined(left).and(values::defined(right))?;
        if sort(left) != sort(right)
            || !matches!(sort(left), ValueKind::Number | ValueKind::String | ValueKind::Seq)
        {
            return Err(fault(format!(
                "`{}` cannot compare a {} with a {}: make them alike, as with `| int`",
                link[1],
                left.kind(),
                right.kind()
            )));
        }
        let number = |value: &Value| {
            if value.kind() == ValueKind::Bool {
                i64::from(value.is_true()).into()
            } else {
                value.clone()
            }
        };
        let ordering = number(left).cmp(&number(right));
        let holds = match link[1].as_str() {
            Some("<") => ordering.is_lt(),
            Some("<=") => ordering.is_le(),
            Some(">") => ordering.is_gt(),
            _ => ordering.is_ge(),
        };
        if !holds {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The engine pads to any width that it is asked for.
pub fn check_widths(format: &str) -> Result<()> {
    let widths =
        format.split('%').skip(1).map(|rest| rest.trim_start_matches(|c| "#+-<>^ 0.".contains(c)));
    match widths
        .map(|rest| rest.bytes().take_while(u8::is_ascii_digit).count())
        .any(|digits| digits > 7)
    {
        true => Err(fault("a width in a format may have 7 digits at most")),
        false => Ok(()),
    }
}

pub fn modulo(left: &Value, right: &Value) -> Result<Value> {
    values::defined(left).and(values::defined(right))?;
    if let Some(text) = left.as_str() {
        let args = if right.is_tuple() { values::items(right)? } else { vec![right.clone()] };
        args.iter().try_for_each(values::defined).and(check_widths(text))?;
        return format(FormatStyle::Printf, text, &args).map(Value::from);
    }
    let real = |value: &Value| {
        f64::try_from(value.clone())
            .map_err(|_| fault(format!("`%` cannot take a {}", value.kind())))
    };
    // As in Python, the result has the sign of the divisor.
    match (
        left.as_i64().filter(|_| left.is_integer()),
        right.as_i64().filter(|_| right.is_integer()),
    ) {
        _ if real(right)? == 0.0 => Err(fault("`%` cannot divide by zero")),
        (Some(a), Some(b)) => {
            Ok(((i128::from(a) % i128::from(b) + i128::from(b)) % i128::from(b)).into())
        }
        _ => Ok((real(left)? - real(right)? * (real(left)? / real(right)?).floor()).into()),
    }
}
