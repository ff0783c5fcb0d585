//! Translates the `{% … %}` tags. Where one tag becomes several, the first and the last keep the
//! original's `-` signs.

use std::collections::BTreeSet;

use super::MODULE;
use super::expressions::{CONSTANTS, Parsed, Parser};
use super::lexer::Token;

/// Ends a tag and begins the next.
const NEXT: &str = " %}{% ";
/// Imports `__file` unless this render has already done so. The import is inside a macro of its
/// own, so that the file sees none of its importer's variables.
const IMPORT_ONCE: &str = "if __file is not __imported %}{% with %}\
    {% macro __import(__file, tplfile, tpldir, tpldot) %}\
    {% import __file as module %}{% do __remember(__file, module) %}\
    {% endmacro %}{% do __import(__file, *__tpl_variables(__file)) %}{% endwith %}{% endif";

#[derive(Default)]
struct Macro<'a> {
    name: &'a str,
    parameters: Vec<&'a str>,
    /// How many of the last parameters have a default.
    defaults: usize,
    /// The offset in the translation of the `)` after its parameters.
    header_end: usize,
    /// The variables that the body reads.
    reads: BTreeSet<&'a str>,
    /// The body includes or imports a file, which may read any variable.
    loads: bool,
}

/// The translation of one template, in progress.
#[derive(Default)]
pub struct Translation<'a> {
    pub text: String,
    /// The keywords of the open blocks that have their own variables.
    scopes: Vec<&'a str>,
    open_macros: Vec<Macro<'a>>,
    closed_macros: Vec<Macro<'a>>,
    /// Every variable that the template sets.
    assigned: BTreeSet<&'a str>,
}

impl<'a> Macro<'a> {
    /// Which of `varargs` and `kwargs` the macro takes. As in Jinja, it takes those that its body
    /// reads.
    fn extras(&self) -> Vec<&'static str> {
        let is_extra = |name: &&str| self.reads.contains(name) && !self.parameters.contains(name);
        ["varargs", "kwargs"].into_iter().filter(is_extra).collect()
    }
}

impl<'a> Translation<'a> {
    pub fn note_reads(&mut self, variables: &[&'a str]) {
        self.open_macros.last_mut().into_iter().for_each(|open| open.reads.extend(variables));
    }

    /// Completes the header of each macro, now that its body is known.
    ///
    /// The engine gives a macro only the outer variables that it finds the body reading. It misses
    /// those that an included file reads, and the `x` of `set x = x + 1`. So each macro gets a dead
    /// branch at its start that names them.
    pub fn finish(mut self) -> String {
        self.closed_macros.sort_by_key(|closed| closed.header_end);
        let mut text = String::with_capacity(self.text.len());
        let mut copied = 0;
        for closed in &self.closed_macros {
            let for_files = closed.loads.then_some(&self.assigned).into_iter().flatten();
            let of_location = closed.loads.then_some(&["tplfile", "tpldir", "tpldot"]);
            let names =
                closed.reads.iter().chain(for_files).chain(of_location.into_iter().flatten());
            let names = Vec::from_iter(names.copied().filter(|name| *name != "caller")).join(", ");
            let extras = closed.extras();
            text += &self.text[copied..closed.header_end];
            text +=
                &format!("{}){NEXT}if false %}}{{{{ [{names}] }}}}{{% endif", extras.join(", "));
            copied = closed.header_end + 1;
        }
        text + &self.text[copied..]
    }

    pub fn statement(&mut self, parser: &mut Parser<'a>) -> Parsed<()> {
        let keyword = parser.name()?;
        let code = match keyword {
            "if" | "elif" => format!("{keyword} {}", parser.tuple(false)?.text),
            "autoescape" | "extends" => format!("{keyword} {}", parser.expression()?.text),
            "do" => format!("set __done = {}", parser.tuple(true)?.text),
            "print" => format!("if true %}}{{{{ {} }}}}{{% endif", parser.expression()?.text),
            "for" => self.for_loop(parser)?,
            "set" => self.set(parser)?,
            "with" => self.with(parser)?,
            "filter" => self.open_scope(keyword, format!("filter {}", parser.filter_chain()?)),
            "load_yaml" | "load_json" | "load_text" => {
                parser.expect("as")?;
                let target = self.targets(parser)?;
                self.open_scope(keyword, format!("set {target} | {keyword}"))
            }
            "endfor" | "endwith" => self.close_scope(keyword.into()),
            "endset" | "endload" => self.close_scope(format!("endwith{NEXT}endset")),
            "endfilter" => self.close_scope(format!("endwith{NEXT}endfilter")),
            "break" | "continue" => match self.scopes.last() {
                Some(&"for") | None => keyword.into(),
                Some(block) => {
                    return Err(parser.error(format!("Brine has no `{keyword}` inside `{block}`")));
                }
            },
            "macro" => return self.macro_header(parser),
            "endmacro" => self.end_macro(),
            "call" => self.call(parser)?,
            "endcall" => self.close_scope(keyword.into()),
            "include" => self.include(parser)?,
            "import" | "import_yaml" | "import_json" | "import_text" => {
                self.import(parser, keyword)?
            }
            "from" => self.import_names(parser)?,
            "profile" => {
                parser.expect("as")?;
                parser.expression().map(|_| "if true".into())?
            }
            "endprofile" => "endif".into(),
            // The remaining tags hold only names. The engine reports a keyword that it does not
            // know.
            _ => {
                let names = std::iter::from_fn(|| parser.name().ok());
                let code = Vec::from_iter([keyword].into_iter().chain(names)).join(" ");
                if *parser.peek() != Token::End {
                    return Err(parser.error(format!("there is no tag `{code}` of this form")));
                }
                code
            }
        };
        self.text += &code;
        Ok(())
    }

    /// Opens a block that captures its output. A `with` inside it keeps its assignments local, as
    /// in Jinja.
    fn open_scope(&mut self, keyword: &'a str, code: String) -> String {
        self.scopes.push(keyword);
        code + NEXT + "with"
    }

    fn close_scope(&mut self, code: String) -> String {
        self.scopes.pop();
        code
    }

    fn variable(&mut self, parser: &mut Parser<'a>) -> Parsed<&'a str> {
        let name = parser.name()?;
        if CONSTANTS.contains(&name) {
            return Err(parser.error(format!("`{name}` cannot be set")));
        }
        self.assigned.insert(name);
        Ok(name)
    }

    /// Parses the target of an assignment: a name, a namespace's attribute, or a tuple of those.
    fn targets(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let mut code = String::new();
        loop {
            if parser.skip("(") {
                code += &format!("({})", parser.nested(|parser| self.targets(parser))?);
                parser.expect(")")?;
            } else {
                let name = self.variable(parser)?;
                code += name;
                if parser.skip(".") {
                    parser.variables.push(name);
                    code.extend([".", parser.name()?]);
                }
            }
            if !parser.skip(",") {
                return Ok(code);
            }
            code += ", ";
            if parser.sees(&[")"]) {
                return Ok(code);
            }
        }
    }

    fn for_loop(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let targets = self.targets(parser)?;
        parser.expect("in")?;
        let mut code = format!("for {targets} in {}", parser.tuple(false)?.filtered("__each").text);
        if parser.skip("if") {
            code += &format!(" if {}", parser.expression()?.text);
        }
        self.scopes.push("for");
        Ok(code + if parser.skip("recursive") { " recursive" } else { "" })
    }

    fn set(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let targets = self.targets(parser)?;
        if parser.skip("=") {
            let value = parser.tuple(true)?;
            let value = if targets.contains(',') { value.filtered("__each") } else { value };
            return Ok(format!("set {targets} = {}", value.text));
        }
        let filters = parser.skip("|").then(|| parser.filter_chain()).transpose()?;
        let filters = filters.map(|filters| format!(" | {filters}")).unwrap_or_default();
        Ok(self.open_scope("set", format!("set {targets}{filters}")))
    }

    /// Translates `with` to one assignment of a tuple, since Jinja computes all values before it
    /// sets any name.
    fn with(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let mut targets = String::new();
        let mut values = String::new();
        while *parser.peek() != Token::End {
            if !targets.is_empty() {
                parser.expect(",")?;
            }
            targets += &format!("({}), ", self.targets(parser)?);
            parser.expect("=")?;
            values += &format!("{}, ", parser.expression()?.text);
        }
        self.scopes.push("with");
        Ok(if targets.is_empty() {
            "with".into()
        } else {
            format!("with ({targets}) = [{values}]")
        })
    }

    /// Parses the parameters after a `(`. Each comes with the code of its default, if it has one.
    fn parameters(parser: &mut Parser<'a>) -> Parsed<Vec<(&'a str, Option<String>)>> {
        let mut needs_default = false;
        parser.list(")", |parser| {
            let name = parser.name()?;
            needs_default |= parser.sees(&["="]);
            let default =
                needs_default.then(|| parser.expect("=").and_then(|()| parser.expression()));
            Ok((name, default.transpose()?.map(|default| default.text)))
        })
    }

    /// Translates `macro`. Defaults are set in the body, where each can read the parameters before
    /// it.
    fn macro_header(&mut self, parser: &mut Parser<'a>) -> Parsed<()> {
        let name = self.variable(parser)?;
        parser.expect("(")?;
        let parameters = Self::parameters(parser)?;
        self.text += &format!("macro {name}(");
        self.text.extend(parameters.iter().flat_map(|(name, _)| [*name, ", "]));
        self.scopes.push("macro");
        self.open_macros.push(Macro {
            name,
            parameters: parameters.iter().map(|(name, _)| *name).collect(),
            defaults: parameters.iter().filter(|(_, default)| default.is_some()).count(),
            header_end: self.text.len(),
            ..Macro::default()
        });
        self.text.push(')');
        for (name, default) in parameters {
            self.text.extend(default.map(|default| {
                format!("{NEXT}if {name} is __omitted{NEXT}set {name} = {default}{NEXT}endif")
            }));
        }
        Ok(())
    }

    fn end_macro(&mut self) -> String {
        let Some(closed) = self.open_macros.pop() else { return "endmacro".into() };
        let Macro { name, parameters, defaults, .. } = &closed;
        let binding = format!("{name}|__macro({parameters:?}, {defaults}, {:?})", closed.extras());
        let code = format!("endmacro{NEXT}set {name} = {binding}");
        self.open_macros.last_mut().into_iter().for_each(|outer| outer.loads |= closed.loads);
        self.closed_macros.push(closed);
        self.close_scope(code)
    }

    fn call(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let parameters = if parser.skip("(") { Self::parameters(parser)? } else { Vec::new() };
        let parameters = parameters.into_iter().map(|(name, default)| match default {
            Some(default) => format!("{name}={default}, "),
            None => format!("{name}, "),
        });
        self.scopes.push("call");
        Ok(format!("call({}) {}", String::from_iter(parameters), parser.expression()?.text))
    }

    /// Reads `with context` or `without context`, if that comes next.
    fn context(parser: &mut Parser<'a>) -> Option<bool> {
        let mut words = [("with", true), ("without", false)].into_iter();
        words.find(|(word, _)| parser.skip_all(&[word, "context"])).map(|(_, is_with)| is_with)
    }

    fn note_load(&mut self) {
        self.open_macros.last_mut().into_iter().for_each(|open| open.loads = true);
    }

    /// Translates `include`. The `with` around it keeps the included file's assignments local.
    fn include(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let file = parser.expression()?.text;
        let missing = if parser.skip_all(&["ignore", "missing"]) { " ignore missing" } else { "" };
        self.note_load();
        Ok(match Self::context(parser) {
            Some(false) => format!(
                "with{NEXT}macro __include(__file){NEXT}include __file{missing}{NEXT}endmacro %}}\
                 {{{{ __include({file}) }}}}{{% endwith"
            ),
            _ => format!("with{NEXT}include {file}{missing}{NEXT}endwith"),
        })
    }

    /// Returns the code that imports `file`, and sets `__file` and [`MODULE`]. This consumes any
    /// `with context` at the tag's end.
    fn load_module(&mut self, parser: &mut Parser<'a>, file: &str) -> String {
        self.note_load();
        let (import, module) = match Self::context(parser) {
            Some(true) => (format!("import __file as {MODULE}"), format!("{MODULE}|__module")),
            _ => (IMPORT_ONCE.into(), "__file|__remembered".into()),
        };
        format!("set __file = ({file})|__path{NEXT}{import}{NEXT}set {MODULE} = {module}")
    }

    fn import(&mut self, parser: &mut Parser<'a>, keyword: &str) -> Parsed<String> {
        let file = parser.expression()?.text;
        parser.expect("as")?;
        let alias = self.variable(parser)?;
        let code = self.load_module(parser, &file);
        if *parser.peek() != Token::End {
            return Err(parser.error("an import must end with `as` and one name"));
        }
        Ok(match keyword.strip_prefix("import_") {
            Some(format) => {
                format!("{code}{NEXT}set {alias} = {MODULE}|__parse(__file, '{format}')")
            }
            None => format!("{code}{NEXT}set {alias} = {MODULE}"),
        })
    }

    fn import_names(&mut self, parser: &mut Parser<'a>) -> Parsed<String> {
        let file = parser.expression()?.text;
        parser.expect("import")?;
        let mut settings = String::new();
        while !parser.sees(&["with", "context"]) && !parser.sees(&["without", "context"]) {
            let name = self.variable(parser)?;
            if name.starts_with('_') {
                return Err(parser.error("a name that begins with `_` cannot be imported"));
            }
            let alias = if parser.skip("as") { self.variable(parser)? } else { name };
            settings += &format!("{NEXT}set {alias} = {MODULE}.{name}");
            if !parser.skip(",") {
                break;
            }
        }
        Ok(self.load_module(parser, &file) + &settings)
    }
}
