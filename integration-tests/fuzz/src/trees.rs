//! Any text either compiles or gives an error, both as an SLS file and as a target. Nothing panics.

use brine_messages::v1::target::Kind;
use brine_sls::target::{Nodegroups, Target};
use brine_sls::{InMemory, Matches};

use crate::{join, pieces};

/// Piece number N of the input is used as the file `N.sls`, and also as a compound target.
pub fn check(bytes: &[u8]) -> usize {
    let id: brine_messages::MinionId = "web1".parse().unwrap();
    let files: Vec<_> = pieces(bytes)
        .take(8)
        .enumerate()
        .map(|(index, piece)| (format!("{index}.sls"), piece.to_vec()))
        .collect();
    let texts = files.iter().filter_map(|(_, bytes)| str::from_utf8(bytes).ok());
    let targets =
        texts.filter_map(|text| Target::of(Kind::Compound, text, &Nodegroups::new()).ok());
    let matched = targets.filter(|target| target.matches(&id).is_ok()).count();

    let (count, mut tree) = (files.len(), InMemory(files).into_tree(id));
    let compiles = |index: &usize| {
        let high = tree.high(&Matches::named("base", [index.to_string()]));
        let low = high.and_then(|high| high.resolve()?.low());
        low.inspect_err(|errors| assert!(!errors.to_string().is_empty())).is_ok()
    };
    matched + (0..count).filter(compiles).count()
}

pub fn sample() -> Vec<u8> {
    let files = [
        "{% set l = [1, {'a': 2}] %}{% do l.append('%s-%d' % ('a', 7 % 4)) %}a: {test.nop: [b: {{ l | yaml }}]}",
        "{% load_yaml as x %}k: v{% endload %}{% macro m(a) %}{{ varargs[0] }}{% endmacro %}{{ m(1, x.k) }}: test.nop",
        "include: ['0']\nb: {cmd.run: [require_in: [test: a], names: [c, d]]}\nextend: {a: {test: [order: last]}}",
        "{% import_yaml '0.sls' as y %}{% from '1.sls' import m %}{{ m(0, y | first) | regex_replace('(a)', 'b') }}: a.b",
        "web* and not ( G@os:Deb* or I@a:b or L@a,b ) or E@w.+ or S@10.0.0.0/8",
    ];
    join(files.map(Vec::from))
}
