//! Top files: which SLS files a minion gets.

use std::collections::HashSet;

use brine_messages::v1::target::Kind as TargetKind;
use indexmap::{IndexMap, IndexSet};

use crate::render::{Document, Place};
use crate::target::{Target, kind_named};
use crate::yaml::{Key, Kind, Node};
use crate::{Error, Facts, Keywords, Tree};

#[derive(Clone, Default)]
pub(crate) struct Wanted {
    /// It may be a glob.
    pub name: String,
    pub may_be_missing: bool,
    pub place: Option<Place>,
    /// The target that it stands under in a top file.
    pub target: String,
}

/// SLS names by environment.
#[derive(Clone, Default)]
pub struct Matches(pub(crate) IndexMap<String, Vec<Wanted>>);

impl Matches {
    pub fn named(saltenv: &str, names: impl IntoIterator<Item = String>) -> Self {
        let wanted = names.into_iter().map(|name| Wanted { name, ..Wanted::default() });
        Self([(saltenv.into(), wanted.collect())].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|(_, names)| names.is_empty())
    }

    pub fn to_json(&self) -> serde_json::Value {
        let names =
            |all: &[Wanted]| all.iter().map(|wanted| wanted.name.clone()).collect::<Vec<_>>();
        self.0.iter().map(|(saltenv, all)| (saltenv.clone(), names(all))).collect()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    States,
    /// What any minion could get.
    AllStates,
    Pillar,
}

/// One target, with what is under it.
struct Rule {
    target: Target,
    order: i64,
    /// With their environments.
    wanted: Vec<(String, Wanted)>,
    place: Place,
}

impl Tree {
    /// The states of one environment, or else of all.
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

    /// Each SLS of a top file, whomever it is for: its name, or the error that it does not exist.
    /// Only the top file of a pillar heeds `ignore_missing`.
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
                    let missing = self.missing(saltenv, &name);
                    checked
                        .push(Err(wanted.place.iter().fold(missing, |it, place| place.mark(it))));
                }
            }
        }
        Ok(checked)
    }

    fn for_any_minion(&mut self, saltenv: &str) -> Result<Vec<Wanted>, Error> {
        let mut matches = self.read_top(Some(saltenv), Purpose::AllStates)?;
        Ok(matches.0.shift_remove(saltenv).unwrap_or_default())
    }

    /// As in Salt, the state top file of `base` speaks for every environment that it names, and
    /// another one only for its own. Those of pillar all speak for every environment. Where two
    /// files have the same target, it gets the entries of both: Salt drops the first file's.
    pub(crate) fn read_top(
        &mut self,
        only: Option<&str>,
        purpose: Purpose,
    ) -> Result<Matches, Error> {
        let mut saltenvs = match only {
            Some(saltenv) => vec![saltenv.to_owned()],
            None => self.world.host.environments().map_err(Error::new)?,
        };
        saltenvs.sort_by_key(|saltenv| saltenv != "base");
        let mut rules = IndexMap::<String, IndexMap<String, Vec<Rule>>>::new();
        for source in &saltenvs {
            let is_taken = purpose != Purpose::Pillar && rules.contains_key(source);
            for document in self.top_files(source)? {
                for (section, targets) in document.entries(&document.node, "a top file")? {
                    let speaks = purpose == Purpose::Pillar
                        || source == "base"
                        || (section.name == *source && !is_taken);
                    if section.name == "include"
                        || !speaks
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
        let mut matches = Matches::default();
        // A minion can claim any `pillar=`, so as in Salt that matches no target of pillar's own.
        let without_pillar;
        let minion = if purpose == Purpose::Pillar {
            without_pillar = Facts { pillar: Keywords::new().into(), ..self.world.facts.clone() };
            &without_pillar
        } else {
            &self.world.facts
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
                    self.world.host.log("top", &format!("{}: {warning}", place.describe()));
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

    /// `top.sls`, and all that it includes.
    fn top_files(&mut self, saltenv: &str) -> Result<Vec<Document>, Error> {
        let (mut names, mut documents) = (IndexSet::from(["top".to_owned()]), Vec::new());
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
        let (mut kind, mut order, mut may_be_missing, mut wanted) =
            (TargetKind::Compound, 0, false, Vec::new());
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
        let target = Target::of(kind, &target.name, &self.world.facts.nodegroups);
        Ok(Rule {
            target: target.map_err(|error| place.error(error.to_string()))?,
            order,
            wanted,
            place,
        })
    }
}
