//! Reads what a Python file defines and imports, from the lines of its source.
//!
//! This is no parser. Where it errs it finds too much, which only costs a needless look by Python.

use std::collections::BTreeSet;

use super::{JinjaKind, PythonFile, module_name};

/// Code with one of these may make functions that no `def` names.
const MAKES_FUNCTIONS: [&str; 6] =
    ["globals()", "vars()", "setattr(sys.modules", "import *", "from .", "exec("];

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

fn leading_name(text: &str) -> &str {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// The string literals in `text` that could be names.
fn quoted_names(text: &str) -> impl Iterator<Item = String> {
    text.split(['"', '\'']).skip(1).step_by(2).filter(|it| is_name(it)).map(String::from)
}

/// Splits the source where a line begins with a letter, `_` or `@`. So a statement that is not
/// indented comes with its whole body.
fn statements(source: &str) -> Vec<&str> {
    let begins = |rest: &str| rest.starts_with(|c: char| c.is_alphabetic() || "_@".contains(c));
    let breaks =
        source.match_indices('\n').map(|(at, _)| at + 1).filter(|at| begins(&source[*at..]));
    let starts: Vec<usize> = [0].into_iter().chain(breaks).chain([source.len()]).collect();
    starts.windows(2).map(|pair| &source[pair[0]..pair[1]]).collect()
}

/// `NAME` and `VALUE`, if the text begins with `NAME = VALUE` or `NAME: TYPE = VALUE`.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let (target, value) =
        text.trim_start().split_once('=').filter(|(_, it)| !it.starts_with('='))?;
    let name = target.split(':').next()?.trim_end();
    (is_name(name) && !target.contains('\n')).then_some((name, value))
}

fn defined_function(line: &str) -> Option<&str> {
    line.trim_start().strip_prefix("def ").map(|rest| leading_name(rest.trim_start()))
}

impl PythonFile {
    /// `None` if Salt's loader would not load a module from this path.
    pub fn scan(path: &str, source: &[u8]) -> Option<Self> {
        let name = module_name(path)?;
        let source = String::from_utf8_lossy(source);
        let source = source.trim_start_matches('\u{feff}');
        let mut file = Self { path: path.into(), name: name.into(), ..Self::default() };
        file.modules.insert(name.into());

        let statements = statements(source);
        let value_of = |name: &str| {
            let assigned = statements.iter().filter_map(|it| assignment(it));
            Vec::from_iter(assigned.filter(|(own, _)| *own == name).map(|(_, value)| value))
        };
        file.modules.extend(value_of("__virtual_aliases__").into_iter().flat_map(quoted_names));
        let virtual_function = statements.iter().find(|it| it.starts_with("def __virtual__"));
        let returned = virtual_function.into_iter().flat_map(|it| it.split("return ").skip(1));
        let named = source.lines().filter_map(assignment).filter(|it| it.0 == "__virtualname__");
        for expression in returned.chain(named.map(|(_, value)| value)) {
            file.add_virtual_names(expression.lines().next().unwrap_or_default(), &value_of);
        }
        file.has_other_name |= virtual_function.is_none() && source.contains("__virtual__");

        let functions = source.lines().filter_map(|line| {
            defined_function(line)
                .or_else(|| Some(assignment(line).filter(|_| !line.starts_with("        "))?.0))
        });
        let aliases = value_of("__func_alias__").into_iter().flat_map(quoted_names);
        let functions = functions.filter(|name| !name.starts_with('_')).map(String::from);
        let is_complete = !MAKES_FUNCTIONS.iter().any(|code| source.contains(code));
        file.functions = is_complete.then(|| functions.chain(aliases).collect());
        file.jinja = jinja_names(source);
        Some(file)
    }

    /// Notes the names that an expression such as `"app" if HAS_APP else False` can give.
    fn add_virtual_names<'a>(&mut self, expression: &str, value_of: &dyn Fn(&str) -> Vec<&'a str>) {
        let first = expression.split(" if ").next();
        for choice in first.into_iter().chain(expression.split(" else ").skip(1)) {
            let choice = choice.trim_start_matches([' ', '(']);
            let constants = value_of(leading_name(choice));
            let mut literals =
                [choice].into_iter().chain(constants.iter().map(|it| it.trim_start()));
            match literals.find(|it| it.starts_with(['"', '\''])) {
                Some(literal) => self.modules.extend(quoted_names(literal).take(1)),
                None => {
                    let known = ["True", "False", "None", "__virtualname__"];
                    self.has_other_name |= !known.contains(&leading_name(choice));
                }
            }
        }
    }
}

/// The names that decorators such as `@jinja_filter("name")` register. With no name, Salt takes
/// that of the function.
fn jinja_names(source: &str) -> BTreeSet<(JinjaKind, String)> {
    let kinds = [
        ("jinja_filter(", JinjaKind::Filter),
        ("jinja_test(", JinjaKind::Test),
        ("jinja_global(", JinjaKind::Global),
    ];
    let mut names = BTreeSet::new();
    for (decorator, kind) in kinds {
        for after in source.split(decorator).skip(1) {
            let given = quoted_names(after.split(')').next().unwrap_or_default()).next();
            let of_function = || after.lines().find_map(defined_function).map(String::from);
            names.extend(given.or_else(of_function).map(|name| (kind, name)));
        }
    }
    names
}

/// A public function, as its source describes it.
#[derive(Debug, PartialEq)]
pub struct Definition {
    pub name: String,
    /// The parameters, in their brackets.
    pub signature: String,
    pub docstring: String,
}

pub fn definitions(source: &str) -> Vec<Definition> {
    let aliases = source.split_once("__func_alias__").and_then(|(_, rest)| rest.split('}').next());
    let aliases: Vec<String> = quoted_names(aliases.unwrap_or_default()).collect();
    let definition = |after: &str| {
        let name = Some(leading_name(after)).filter(|name| !name.starts_with('_'))?;
        let end =
            after.find(":\n").or(after.find(":\r\n")).or(after.find("): ").map(|at| at + 1))?;
        let body = after[end + 1..].trim_start();
        let docstring = ["\"\"\"", "\'\'\'"].into_iter().find_map(|quotes| {
            body.strip_prefix('r').unwrap_or(body).strip_prefix(quotes)?.split(quotes).next()
        });
        let lines = docstring.unwrap_or_default().trim().lines();
        let lines = lines.map(|line| line.strip_prefix("    ").unwrap_or(line).trim_end());
        let alias = aliases.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| &*pair[1]);
        Some(Definition {
            name: alias.unwrap_or(name).into(),
            signature: Vec::from_iter(after.get(name.len()..end)?.split_whitespace()).join(" "),
            docstring: Vec::from_iter(lines).join("\n"),
        })
    };
    format!("\n{source}").split("\ndef ").skip(1).filter_map(definition).collect()
}

/// What the source imports, such as `os.path` and `salt.utils.files.fopen`. Relative imports are
/// left out. So are those inside `try:`, as the module is prepared to do without them.
pub fn imports(source: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut try_indent = None;
    for line in source.lines().map(|line| line.split('#').next().unwrap_or_default()) {
        let code = line.trim();
        let indent = line.len() - line.trim_start().len();
        if code.is_empty() || try_indent.is_some_and(|outer| indent > outer) {
            continue;
        }
        try_indent = (code == "try:" || code.starts_with("except")).then_some(indent);
        let (prefix, names) =
            match code.strip_prefix("from ").and_then(|it| it.split_once(" import ")) {
                Some((module, names)) => (format!("{}.", module.trim()), names),
                None => (String::new(), code.strip_prefix("import ").unwrap_or_default()),
            };
        for item in names.split(',').map(|item| item.trim_matches([' ', '(', ')', '\\'])) {
            let name = format!("{prefix}{}", item.split(" as ").next().unwrap_or_default());
            let name = name.trim_end_matches(['.', '*']);
            found.extend(name.split('.').all(is_name).then(|| name.to_owned()));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scan(source: &str) -> PythonFile {
        PythonFile::scan("_modules/mine.py", source.as_bytes()).unwrap()
    }

    #[test]
    fn a_file_declares_its_functions_under_each_name_that_it_may_take() {
        for head in [
            "__virtualname__ = 'pkg'\ndef __virtual__():\n    return __virtualname__",
            "__virtualname__: str = \"pkg\"\r\ndef __virtual__():\r\n    return True",
            "def __virtual__():\n    if a:\n        return (False, 'no')\n    return 'pkg'",
            "def __virtual__():\n    return False if old() else \"pkg\"",
            "NAME = 'pkg'\ndef __virtual__():\n    return NAME",
            "\u{feff}__virtual_aliases__ = (\n    'pkg',\n)",
        ] {
            let file = scan(&format!(
                "{head}\n__func_alias__ = {{'list_': 'list'}}\ndef install(): pass\n"
            ));
            assert!(file.declares("pkg.install") && file.declares("pkg.list"), "{head}");
            assert!(!file.may_have("pkg.remove") && !file.may_have("cmd.install"), "{head}");
        }
    }

    #[test]
    fn what_only_running_can_tell_is_left_open() {
        let computed = scan("def __virtual__():\n    return name_for(host)\ndef run(): pass");
        assert!(computed.may_have("any.run") && !computed.declares("any.run"));
        assert!(scan("globals()['made'] = make()").declares("mine.made"));
        assert_eq!(PythonFile::scan("_modules/_private.py", b""), None);
        assert_eq!(PythonFile::scan("_modules/app/part.py", b""), None);
        assert_eq!(PythonFile::scan("_modules/app/__init__.py", b"").unwrap().name, "app");
    }

    #[test]
    fn jinja_names_come_from_the_decorator_or_else_the_function() {
        let file = scan("@jinja_filter('shout')\ndef a(x): pass\n@jinja_test()\ndef loud(x): pass");
        let expected = [(JinjaKind::Filter, "shout".into()), (JinjaKind::Test, "loud".into())];
        assert_eq!(file.jinja, expected.into());
    }

    #[test]
    fn definitions_have_their_alias_signature_and_docstring() {
        let source = "__func_alias__ = {'list_': 'list'}\ndef _own(): pass\ndef list_(a,\n    b=1):\n    \"\"\"\n    Lists.\n\n      More.\n    \"\"\"\n";
        let [only] = &definitions(source)[..] else { panic!("{:?}", definitions(source)) };
        assert_eq!(
            [&only.name, &only.signature, &only.docstring],
            ["list", "(a, b=1)", "Lists.\n\n  More."]
        );
    }

    #[test]
    fn imports_leave_out_the_optional_and_the_relative() {
        let source = "import os, yaml as y\ntry:\n    import rados\nexcept ImportError:\n    import old\nfrom . import a\ndef f():\n    from salt.utils.files import fopen  # x\n";
        assert_eq!(
            imports(source),
            ["os", "salt.utils.files.fopen", "yaml"].map(String::from).into()
        );
    }
}
