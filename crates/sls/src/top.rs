//! Top files: which SLS files a minion gets.

use std::collections::HashSet;

use brine_messages::v1::target::Kind as TargetKind;
use indexmap::{IndexMap, IndexSet};

use crate::render::{Document, Location};
use crate::target::{Target, kind_named};
use crate::yaml::{Key, Kind, Node};
use crate::{Error, Facts, Keywords, Tree};

/// An SLS that a top file or a job asks for.
#[derive(Clone, Default)]
pub(crate) struct Wanted {
    /// An SLS name, or a glob of names.
    pub name: String,
    pub may_be_missing: bool,
    /// Where the top file lists it.
    pub place: Option<Location>,
    /// The target that the top file lists it under.
    pub target: String,
}

impl Wanted {
    /// Locates an error at this entry of the top file, if the SLS comes from one.
    pub fn locate(&self, error: Error) -> Error {
        match &self.place {
            Some(location) => location.mark(error),
            None => error,
        }
    }
}

/// The SLS files to apply, by environment.
#[derive(Clone, Default)]
pub struct Matches(pub(crate) IndexMap<String, Vec<Wanted>>);

impl Matches {
    /// These SLS files, as `state.apply NAMES` asks for them.
    pub fn named(saltenv: &str, names: impl IntoIterator<Item = String>) -> Self {
        let wanted = names.into_iter().map(|name| Wanted { name, ..Wanted::default() });
        Self([(saltenv.into(), wanted.collect())].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, names)| names.is_empty())
    }

    /// The environments from which any SLS is wanted.
    pub fn environments(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, names)| !names.is_empty()).map(|(saltenv, _)| saltenv.as_str())
    }

    pub fn to_json(&self) -> serde_json::Value {
        let names =
            |all: &[Wanted]| all.iter().map(|wanted| wanted.name.clone()).collect::<Vec<_>>();
        self.0.iter().map(|(saltenv, all)| (saltenv.clone(), names(all))).collect()
    }
}

/// What a top file is read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    States,
    /// The states of every target, whether or not it matches this minion.
    AllStates,
    Pillar,
}

/// One target of a top file, with the SLS files that are listed under it.
struct Rule {
    target: Target,
    /// Pillar's `order` option.
    order: i64,
    /// Each SLS with its environment.
    wanted: Vec<(String, Wanted)>,
    place: Location,
}

/// The rules of top files, by environment and then by the text of their target.
type Rules = IndexMap<String, IndexMap<String, Vec<Rule>>>;

impl Tree {
    /// The SLS files that the top files give this minion, in one environment or else in all.
    pub fn top(&mut self, saltenv: Option<&str>) -> Result<Matches, Error> {
        self.read_top(saltenv, Purpose::States)
    }

    /// For each target of a top file, the SLS files that its minions are sure to get together: its
    /// own, and those of `*`.
    pub fn top_by_target(&mut self, saltenv: &str) -> Result<Vec<Matches>, Error> {
        let all = self.for_any_minion(saltenv)?;
        let targets: IndexSet<&str> = all.iter().map(|wanted| wanted.target.as_str()).collect();
        let of_target = |target: &str| {
            let own = all.iter().filter(|wanted| [target, "*"].contains(&wanted.target.as_str()));
            Matches([(saltenv.to_owned(), own.cloned().collect())].into())
        };
        Ok(targets.into_iter().map(of_target).collect())
    }

    /// For each SLS in a top file, whichever minions it is for: its name, or the error that it does
    /// not exist. Only pillar's top file heeds `ignore_missing`.
    pub fn check_top(
        &mut self,
        saltenv: &str,
        is_pillar: bool,
    ) -> Result<Vec<Result<String, Error>>, Error> {
        let mut checked = Vec::new();
        for wanted in self.for_any_minion(saltenv)? {
            for name in self.expand(saltenv, &wanted.name)? {
                if self.find(saltenv, &name)?.is_some() {
                    checked.push(Ok(name));
                } else if !(is_pillar && wanted.may_be_missing) {
                    checked.push(Err(wanted.locate(self.missing(saltenv, &name))));
                }
            }
        }
        Ok(checked)
    }

    fn for_any_minion(&mut self, saltenv: &str) -> Result<Vec<Wanted>, Error> {
        let mut matches = self.read_top(Some(saltenv), Purpose::AllStates)?;
        Ok(matches.0.shift_remove(saltenv).unwrap_or_default())
    }

    /// Reads the top files, of the environment `only` or else of all, and matches their targets.
    pub(crate) fn read_top(
        &mut self,
        only: Option<&str>,
        purpose: Purpose,
    ) -> Result<Matches, Error> {
        let rules = self.read_rules(only, purpose)?;
        self.match_rules(rules, purpose)
    }

    /// As in Salt, the state top file of `base` applies to every environment that it names. That of
    /// another environment applies only to its own, and only if `base` has no rules for it.
    /// Pillar's top files all apply to every environment. Where two files have the same target, the
    /// target gets the entries of both, whereas Salt drops the first file's.
    fn read_rules(&mut self, only: Option<&str>, purpose: Purpose) -> Result<Rules, Error> {
        let mut saltenvs = match only {
            Some(saltenv) => vec![saltenv.to_owned()],
            None => self.context.host.environments().map_err(Error::new)?,
        };
        saltenvs.sort_by_key(|saltenv| saltenv != "base");
        let mut rules = Rules::new();
        for source in &saltenvs {
            let is_set_by_base = purpose != Purpose::Pillar && rules.contains_key(source);
            for document in self.top_files(source)? {
                for (section, targets) in document.entries(&document.node, "a top file")? {
                    let applies = purpose == Purpose::Pillar
                        || source == "base"
                        || (section.name == *source && !is_set_by_base);
                    if section.name == "include"
                        || !applies
                        || only.is_some_and(|only| only != section.name)
                    {
                        continue;
                    }
                    for (target, body) in
                        document.entries(targets, "an environment in a top file")?
                    {
                        let rule = self.rule(&document, &section.name, target, body)?;
                        let by_target = rules.entry(section.name.clone()).or_default();
                        by_target.entry(target.name.clone()).or_default().push(rule);
                    }
                }
            }
        }
        Ok(rules)
    }

    fn match_rules(&self, rules: Rules, purpose: Purpose) -> Result<Matches, Error> {
        let mut matches = Matches::default();
        // A minion can send any `pillar=`. So, as in Salt, the targets of pillar's top file are
        // matched against an empty pillar.
        let without_pillar;
        let minion = if purpose == Purpose::Pillar {
            without_pillar = Facts { pillar: Keywords::new().into(), ..self.context.facts.clone() };
            &without_pillar
        } else {
            &self.context.facts
        };
        for by_target in rules.into_values() {
            let mut rules: Vec<(usize, Rule)> = (by_target.into_values().enumerate())
                .flat_map(|(number, rules)| rules.into_iter().map(move |rule| (number, rule)))
                .collect();
            if purpose == Purpose::Pillar {
                rules.sort_by_key(|(_, rule)| rule.order);
            }
            // Two files may list one SLS under the same target.
            let mut listed = HashSet::new();
            for (number, Rule { target, wanted, place, .. }) in rules {
                if purpose == Purpose::Pillar && target.uses_grains() {
                    let warning = "this pillar is chosen by grains, and a minion can claim any grain: target secrets by id";
                    self.context
                        .host
                        .log(crate::TOP_FILE_WARNING, &format!("{}: {warning}", place.describe()));
                }
                if purpose == Purpose::AllStates
                    || target.matches(minion).map_err(|error| place.error(error.to_string()))?
                {
                    for (saltenv, wanted) in wanted {
                        if listed.insert((number, saltenv.clone(), wanted.name.clone())) {
                            matches.0.entry(saltenv).or_default().push(wanted);
                        }
                    }
                }
            }
        }
        Ok(matches)
    }

    /// Renders an environment's `top.sls`, and all the files that it includes.
    fn top_files(&mut self, saltenv: &str) -> Result<Vec<Document>, Error> {
        let mut names = IndexSet::from(["top".to_owned()]);
        let mut documents = Vec::new();
        while let Some(name) = names.get_index(documents.len()).cloned() {
            let mut sls = match self.find(saltenv, &name)? {
                Some(sls) => sls,
                None if documents.is_empty() => break,
                None => return Err(self.missing(saltenv, &name)),
            };
            sls.name.clear();
            let document = self.render(&sls, &Keywords::new())?;
            for (key, included) in document.entries(&document.node, "a top file")? {
                if key.name == "include" {
                    for name in document.items(key, included)?.iter().filter_map(Node::text) {
                        names.extend(self.expand(saltenv, name)?);
                    }
                }
            }
            documents.push(document);
        }
        Ok(documents)
    }

    /// Parses one target of a top file. `body` is its list of SLS names and options, or one name.
    fn rule(
        &self,
        document: &Document,
        saltenv: &str,
        target: &Key,
        body: &Node,
    ) -> Result<Rule, Error> {
        let items = match body.text() {
            Some(_) if !body.is_null() => std::slice::from_ref(body),
            _ => document.items(target, body)?,
        };
        let mut kind = TargetKind::Compound;
        let mut order = 0;
        let mut may_be_missing = false;
        let mut wanted = Vec::new();
        for item in items {
            let place = document.place(item.line);
            let mut want = |saltenv: &str, node: &Node| {
                let name =
                    node.text().ok_or_else(|| place.error("this must be the name of an SLS"))?;
                wanted.push((
                    saltenv.to_owned(),
                    Wanted {
                        name: name.into(),
                        may_be_missing: false,
                        place: Some(place.clone()),
                        target: target.name.clone(),
                    },
                ));
                Ok::<_, Error>(())
            };
            let Kind::Map(options) = &item.kind else {
                want(saltenv, item)?;
                continue;
            };
            for (key, value) in options {
                match key.name.as_str() {
                    "match" => {
                        kind = kind_named(value.text().unwrap_or_default())
                            .map_err(|reason| place.error(reason))?
                    }
                    "order" => order = value.text().and_then(|text| text.parse().ok()).unwrap_or(0),
                    "ignore_missing" => may_be_missing = value.to_json() == true,
                    "subfilter" => {
                        return Err(place
                            .error("Brine has no `subfilter`")
                            .hint("join the two targets with `and`"));
                    }
                    other_saltenv => want(other_saltenv, value)?,
                }
            }
        }
        wanted.iter_mut().for_each(|(_, wanted)| wanted.may_be_missing = may_be_missing);
        let place = document.place(target.line);
        if target.name.starts_with(['‘', '’', '“', '”', '„']) {
            return Err(place.error("this target is in curly quotes: use ' or \""));
        }
        let target = Target::of(kind, &target.name, &self.context.facts.nodegroups);
        Ok(Rule {
            target: target.map_err(|error| place.error(error.to_string()))?,
            order,
            wanted,
            place,
        })
    }
}
