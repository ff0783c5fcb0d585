//! Parses an expression by Jinja2's grammar, and writes it with a filter for each operator:
//! `a + b * 2` becomes `a|__binary("+", b|__binary("*", 2))`.

use super::lexer::{SyntaxError, Token};
use crate::jinja::extensions::OTHER;
use crate::jinja::filters::{has_filter, has_test};
use crate::jinja::python::methods;

/// How deep brackets, calls and conditions may be nested.
const MAX_NESTING: usize = 64;
/// The most operators, filters and lookups in a row. The engine recurses for each, so this protects
/// its stack.
const MAX_CHAIN: usize = 500;
/// The arithmetic operators, from the loosest binding to the tightest. All group from the left.
const ARITHMETIC: [&[&str]; 4] = [&["+", "-"], &["~"], &["*", "/", "//", "%"], &["**"]];
pub const CONSTANTS: [&str; 6] = ["true", "True", "false", "False", "none", "None"];

pub type Parsed<T = Code> = Result<T, SyntaxError>;

/// How tightly translated code binds, which decides what may follow it without parentheses around
/// it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    /// Only `and`, `or` and `if` may follow.
    Loose,
    /// A filter or a test may follow too.
    Filtered,
    /// A call or a lookup may follow too.
    Tight,
}

/// A translated expression, in minijinja's syntax.
pub struct Code {
    pub text: String,
    binding: Binding,
    /// The height of its syntax tree.
    height: usize,
}

impl Code {
    fn new(text: String, binding: Binding) -> Self {
        Self { text, binding, height: 0 }
    }

    /// Appends `suffix`, after adding parentheses if the code binds less tightly than `needed`. The
    /// result has the binding `needed`.
    fn then(self, needed: Binding, suffix: &str) -> Self {
        let text = if self.binding < needed { format!("({})", self.text) } else { self.text };
        Self { text: text + suffix, binding: needed, height: self.height + 1 }
    }

    pub fn filtered(self, call: &str) -> Self {
        self.then(Binding::Filtered, &format!("|{call}"))
    }
}

/// Parses the tokens of one tag.
pub struct Parser<'a> {
    source: &'a str,
    tokens: Vec<(Token<'a>, usize)>,
    position: usize,
    /// The offset in the source up to which line breaks have been copied to the translation.
    written: usize,
    nesting: usize,
    /// The variables that the tag reads.
    pub variables: Vec<&'a str>,
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

impl<'a> Parser<'a> {
    /// `start` is the offset of the tag in `source`.
    pub fn new(source: &'a str, tokens: Vec<(Token<'a>, usize)>, start: usize) -> Self {
        Self { source, tokens, position: 0, written: start, nesting: 0, variables: Vec::new() }
    }

    fn ahead(&self, count: usize) -> &(Token<'a>, usize) {
        &self.tokens[(self.position + count).min(self.tokens.len() - 1)]
    }

    pub fn peek(&self) -> &Token<'a> {
        &self.ahead(0).0
    }

    /// Whether the next tokens are these names and symbols.
    pub fn sees(&self, words: &[&str]) -> bool {
        words.iter().enumerate().all(|(index, word)| {
            matches!(self.ahead(index).0, Token::Name(own) | Token::Symbol(own) if own == *word)
        })
    }

    /// Consumes the next tokens, if they are these names and symbols.
    pub fn skip_all(&mut self, words: &[&str]) -> bool {
        let is_there = self.sees(words);
        self.position += if is_there { words.len() } else { 0 };
        is_there
    }

    pub fn skip(&mut self, word: &str) -> bool {
        self.skip_all(&[word])
    }

    fn skip_any(&mut self, words: &[&'static str]) -> Option<&'static str> {
        words.iter().copied().find(|word| self.skip(word))
    }

    pub fn error(&self, message: impl Into<String>) -> SyntaxError {
        SyntaxError { offset: self.ahead(0).1, message: message.into() }
    }

    pub fn missing(&self, wanted: &str) -> SyntaxError {
        let found = match self.peek() {
            Token::Name(word) | Token::Symbol(word) => format!("`{word}`"),
            Token::Text(_) => "text".into(),
            Token::Integer(_) | Token::Real(_) => "a number".into(),
            Token::End => "the end of the tag".into(),
        };
        self.error(format!("expected {wanted}, and found {found}"))
    }

    pub fn expect(&mut self, word: &str) -> Parsed<()> {
        if self.skip(word) { Ok(()) } else { Err(self.missing(&format!("`{word}`"))) }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        let Token::Name(name) = *self.peek() else { return Err(self.missing("a name")) };
        self.position += 1;
        Ok(name)
    }

    /// The source's line breaks before the next token that have not been copied yet. Copying them
    /// keeps each line's number in the translation.
    pub fn line_breaks(&mut self) -> String {
        let end = self.ahead(0).1;
        let start = std::mem::replace(&mut self.written, end);
        "\n".repeat(self.source[start..end].matches('\n').count())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == MAX_NESTING {
            return Err(self.error(format!("an expression may be nested {MAX_NESTING} deep")));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Parses items separated by commas, up to and including `closing`.
    pub fn list<T>(
        &mut self,
        closing: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.skip(closing) {
            items.push(item(self)?);
            if !self.sees(&[closing]) {
                self.expect(",")?;
            }
        }
        Ok(items)
    }

    /// Sets the height of `code` to one above its `parts`, and checks it against [`MAX_CHAIN`].
    fn above(&self, mut code: Code, parts: &[Code]) -> Parsed {
        code.height = parts.iter().map(|part| part.height + 1).fold(code.height, usize::max);
        if code.height > MAX_CHAIN {
            return Err(self.error(format!("an expression may have {MAX_CHAIN} steps in a row")));
        }
        Ok(code)
    }

    fn apply(&self, value: Code, filter: &str, args: &[Code]) -> Parsed {
        self.above(value.filtered(&format!("{filter}({})", joined(args))), args)
    }

    fn bracketed(&self, items: &[Code], filter: &str) -> Parsed {
        self.above(Code::new(format!("[{}]|{filter}", joined(items)), Binding::Filtered), items)
    }

    /// Parses an expression, or a tuple with or without parentheses. Without `with_if`, it stops
    /// before an `if`.
    pub fn tuple(&mut self, with_if: bool) -> Parsed {
        let item = |parser: &mut Self| if with_if { parser.expression() } else { parser.or() };
        let first = item(self)?;
        if !self.sees(&[","]) {
            return Ok(first);
        }
        let mut items = vec![first];
        while self.skip(",") && !matches!(self.peek(), Token::End | Token::Symbol(")")) {
            items.push(item(self)?);
        }
        self.bracketed(&items, "__tuple")
    }

    pub fn expression(&mut self) -> Parsed {
        self.nested(|parser| {
            let mut code = parser.or()?;
            while parser.skip("if") {
                let condition = parser.or()?;
                let otherwise =
                    if parser.skip("else") { parser.expression()? } else { name("__blank") };
                let text = format!("({} if {} else {})", code.text, condition.text, otherwise.text);
                code =
                    parser.above(Code::new(text, Binding::Tight), &[code, condition, otherwise])?;
            }
            Ok(code)
        })
    }

    fn or(&mut self) -> Parsed {
        self.logical("or", |parser| parser.logical("and", Self::not))
    }

    fn logical(&mut self, word: &str, operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut code = operand(self)?;
        while self.skip(word) {
            let right = operand(self)?.then(Binding::Filtered, "");
            // `a and b or c` groups the same way in the engine, and `(a or b) and c` keeps the
            // author's parentheses, so none are added.
            let both = code.then(Binding::Loose, &format!(" {word} {}", right.text));
            code = self.above(both, &[right])?;
        }
        Ok(code)
    }

    fn not(&mut self) -> Parsed {
        if !self.skip("not") {
            return self.comparison();
        }
        let operand = self.nested(Self::not)?;
        self.above(Code::new(format!("not {}", operand.text), Binding::Loose), &[operand])
    }

    fn comparison(&mut self) -> Parsed {
        let first = self.arithmetic(0)?;
        let mut chain = Vec::new();
        while let Some(operator) = (self.skip_any(&["==", "!=", "<", "<=", ">", ">=", "in"]))
            .or_else(|| self.skip_all(&["not", "in"]).then_some("not in"))
        {
            chain.extend([name(&quoted(operator)), self.arithmetic(0)?]);
        }
        if chain.is_empty() { Ok(first) } else { self.apply(first, "__compare", &chain) }
    }

    fn arithmetic(&mut self, level: usize) -> Parsed {
        let Some(operators) = ARITHMETIC.get(level) else {
            let operand = self.signed()?;
            return self.filters(operand);
        };
        let mut code = self.arithmetic(level + 1)?;
        while let Some(operator) = self.skip_any(operators) {
            let args = [name(&quoted(operator)), self.arithmetic(level + 1)?];
            code = self.apply(code, "__binary", &args)?;
        }
        Ok(code)
    }

    fn signed(&mut self) -> Parsed {
        let code = match self.skip_any(&["-", "+"]) {
            Some(sign) => {
                let operand = self.nested(Self::signed)?;
                self.apply(operand, "__sign", &[name(&quoted(sign))])?
            }
            None => self.primary()?,
        };
        self.lookups(code)
    }

    fn primary(&mut self) -> Parsed {
        let breaks = self.line_breaks();
        let token = self.peek().clone();
        let no_value = self.missing("a value");
        self.position += 1;
        let mut code = match token {
            Token::Name(constant) if CONSTANTS.contains(&constant) => name(constant),
            Token::Name(variable) => {
                self.variables.push(variable);
                name(variable)
            }
            Token::Text(mut text) => {
                while let Token::Text(more) = self.peek() {
                    text += more;
                    self.position += 1;
                }
                name(&quoted(&text))
            }
            Token::Integer(number) => Code::new(number.to_string(), Binding::Filtered),
            Token::Real(number) => {
                Code::new(format!("{number:?}").replace("inf", "1e999"), Binding::Filtered)
            }
            Token::Symbol("(") if self.skip(")") => name("()"),
            Token::Symbol("(") => {
                let inner = self.tuple(true)?;
                self.expect(")")?;
                inner.then(Binding::Filtered, "")
            }
            Token::Symbol("[") => {
                let items = self.list("]", Self::expression)?;
                self.bracketed(&items, "__list")?
            }
            Token::Symbol("{") => {
                let entries = self.list("}", |parser| {
                    let key = parser.expression()?;
                    parser.expect(":")?;
                    Ok([key, parser.expression()?])
                })?;
                self.bracketed(entries.as_flattened(), "__dict")?
            }
            Token::Symbol(_) | Token::End => return Err(no_value),
        };
        code.text.insert_str(0, &breaks);
        Ok(code)
    }

    /// Parses the attributes, items, slices and calls that follow `code`.
    fn lookups(&mut self, mut code: Code) -> Parsed {
        while let Some(opening) = self.skip_any(&[".", "[", "("]) {
            code = match opening {
                "." => self.attribute(code)?,
                "[" => self.subscript(code)?,
                _ => self.call(code)?,
            };
        }
        Ok(code)
    }

    fn attribute(&mut self, owner: Code) -> Parsed {
        if let Token::Integer(index) = *self.peek() {
            self.position += 1;
            return self.above(owner.then(Binding::Tight, &format!("[{index}]")), &[]);
        }
        let attribute = self.name()?;
        if attribute == "cycle" && owner.text.trim() == "loop" && self.skip("(") {
            // The engine's own `loop.cycle` would divide by zero if it had no arguments.
            let args = self.arguments()?;
            return self.apply(owner, "__cycle", &args);
        }
        if methods::is_method(attribute) && !self.sees(&["("]) {
            return self.apply(owner, "__item", &[name(&quoted(attribute))]);
        }
        self.above(owner.then(Binding::Tight, &format!(".{attribute}")), &[])
    }

    fn subscript(&mut self, owner: Code) -> Parsed {
        let mut bounds = Vec::new();
        if !self.sees(&[":"]) {
            let key = self.tuple(true)?;
            if self.skip("]") {
                // The engine's own lookup has the better error, but an item of `Markup` would lose
                // its mark. A filter's result may be `Markup`, so that goes through `__item`.
                if owner.binding < Binding::Tight {
                    return self.apply(owner, "__item", &[key]);
                }
                let lookup = owner.then(Binding::Tight, &format!("[{}]", key.text));
                return self.above(lookup, &[key]);
            }
            bounds.push(key);
        }
        bounds.resize_with(1, || name("none"));
        while bounds.len() < 3 && self.skip(":") {
            let is_left_out = matches!(self.peek(), Token::Symbol(":" | "]"));
            bounds.push(if is_left_out { name("none") } else { self.expression()? });
        }
        self.expect("]")?;
        self.apply(owner, "__slice", &bounds)
    }

    fn call(&mut self, function: Code) -> Parsed {
        let args = self.arguments()?;
        self.above(function.then(Binding::Tight, &format!("({})", joined(&args))), &args)
    }

    /// Parses a call's arguments, after its `(`.
    fn arguments(&mut self) -> Parsed<Vec<Code>> {
        self.list(")", |parser| {
            let (before, after) = match *parser.peek() {
                // The engine would take `true=` or `not=` for the start of a value.
                Token::Name(keyword) if parser.sees(&[keyword, "="]) => {
                    parser.position += 2;
                    match CONSTANTS.contains(&keyword) || keyword == "not" {
                        true => (format!("**{{{}: ", quoted(keyword)), "}"),
                        false => (format!("{keyword}="), ""),
                    }
                }
                Token::Symbol("*") => parser.expect("*").map(|()| ("*(".into(), ")|__each"))?,
                Token::Symbol("**") => parser.expect("**").map(|()| ("**".into(), ""))?,
                _ => (String::new(), ""),
            };
            let value = parser.expression()?;
            Ok(Code { text: format!("{before}{}{after}", value.text), ..value })
        })
    }

    fn filters(&mut self, mut code: Code) -> Parsed {
        while let Some(word) = self.skip_any(&["|", "is", "("]) {
            code = match word {
                "|" => self.filter(code)?,
                "is" => self.test(code)?,
                _ => self.call(code)?,
            };
        }
        Ok(code)
    }

    fn filter(&mut self, value: Code) -> Parsed {
        let line_breaks = self.line_breaks();
        let filter = self.name()?;
        let mut args = if self.skip("(") { self.arguments()? } else { Vec::new() };
        let filter = own_or_other(filter, has_filter, &mut args);
        self.apply(value, &(line_breaks + filter), &args)
    }

    /// Parses filters with no value before them, as in `{% filter trim | upper %}`.
    pub fn filter_chain(&mut self) -> Parsed<String> {
        let mut code = self.filter(name(""))?;
        while self.skip("|") {
            code = self.filter(code)?;
        }
        Ok(code.text.split_off(1))
    }

    fn test(&mut self, value: Code) -> Parsed {
        let negation = if self.skip("not") { "not " } else { "" };
        let test = self.name()?;
        let mut args = match self.peek() {
            Token::Symbol("(") => self.expect("(").and_then(|()| self.arguments())?,
            Token::Name("else" | "or" | "and") | Token::End => Vec::new(),
            Token::Symbol(symbol) if !["[", "{"].contains(symbol) => Vec::new(),
            _ => vec![self.nested(|parser| parser.primary().and_then(|arg| parser.lookups(arg)))?],
        };
        let test = own_or_other(test, has_test, &mut args);
        let suffix = format!(" is {negation}{test}({})", joined(&args));
        self.above(value.then(Binding::Filtered, &suffix), &args)
    }
}

/// The filter or test to call for `called`. One that Brine lacks is left to Python, by its name.
fn own_or_other<'a>(called: &'a str, is_own: fn(&str) -> bool, args: &mut Vec<Code>) -> &'a str {
    if is_own(called) {
        return called;
    }
    args.insert(0, name(&format!("'{called}'")));
    OTHER
}

fn name(text: &str) -> Code {
    Code::new(text.into(), Binding::Tight)
}

fn joined(items: &[Code]) -> String {
    items.iter().map(|item| item.text.as_str()).collect::<Vec<_>>().join(", ")
}
