//! Translates Salt's Jinja into minijinja's dialect, and keeps every line's number.
//!
//! The two look alike, but minijinja's operators, literals and imports are not Python's. So each
//! tag is parsed here, and rewritten with calls of the filters in [`super::runtime`]. What
//! minijinja does as Jinja does is left to it: white space, variables, loops, macros and blocks.

mod expressions;
mod lexer;
mod statements;

use crate::Error;
use expressions::Parser;
use lexer::{Lexer, SyntaxError, Token};
use statements::Translation;

/// The variable that holds an imported file while `{% from %}` takes names from it.
pub const MODULE: &str = "__module";

/// The hint for a syntax error.
pub const RAW_HINT: &str =
    "if this is not meant as Jinja, put it between `{% raw %}` and `{% endraw %}`";

pub fn translate(path: &str, source: &str) -> Result<String, Error> {
    translate_tags(source).map_err(|SyntaxError { offset, message }| {
        Error::new(format!("this is not valid Jinja: {message}"))
            .at(path, 1 + source[..offset].matches('\n').count(), source)
            .hint(RAW_HINT)
    })
}

fn translate_tags(source: &str) -> Result<String, SyntaxError> {
    let mut lexer = Lexer::new(source);
    let mut translation = Translation::default();
    loop {
        translation.text += lexer.text()?;
        let start = lexer.offset();
        let Some(tag) = lexer.tag()? else { return Ok(translation.finish()) };
        let mut parser = Parser::new(source, tag.tokens, start);
        translation.text.extend([tag.opening, " "]);
        if tag.opening.starts_with("{{") {
            translation.text += &parser.tuple(true)?.text;
        } else {
            translation.statement(&mut parser)?;
        }
        if *parser.peek() != Token::End {
            return Err(parser.missing("the end of the tag"));
        }
        translation.text.extend([&parser.line_breaks(), " ", tag.closing]);
        translation.note_reads(&parser.variables);
    }
}
