//! The order of execution: a state after its requisites, and otherwise by `order`. A requisite
//! takes the order of an earlier state that needs it. The ties are broken as in Salt 3008.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::{Chunk, extend};
use crate::pattern::Pattern;
use crate::tree::is_glob;
use crate::{Error, Errors, python};

const REQUIRE: u8 = 3;
const PREREQ: u8 = 9;
/// With the weight by which Salt chooses whose order a requisite takes.
const KINDS: &[(&str, u8)] = &[
    ("require", REQUIRE),
    ("require_any", 4),
    ("watch", 7),
    ("watch_any", 8),
    ("prereq", PREREQ),
    ("onfail", 0),
    ("onfail_any", 1),
    ("onfail_all", 2),
    ("onchanges", 5),
    ("onchanges_any", 6),
];
/// Added to the highest order, for `order: last`.
const LAST: f64 = 1_000_000.0;
const MAX_EDGES: usize = 5_000_000;

/// A chunk, or its trial for a `prereq`.
#[derive(Default)]
struct Step {
    chunk: usize,
    /// The steps that wait for this one, with the weights of their reasons.
    later: IndexMap<usize, Vec<u8>>,
    earlier: Vec<(usize, u8)>,
}

struct Graph {
    chunks: Vec<Chunk>,
    /// The first ones have the indices of their chunks.
    steps: Vec<Step>,
    trials: HashMap<usize, usize>,
    edges: usize,
    /// The order of a state whose own is no number.
    cap: f64,
}

/// Chunks by what a requisite can say: a module, `id` or `sls`, and then a name.
struct Index(HashMap<String, IndexMap<String, IndexSet<usize>>>);

impl Index {
    fn of(chunks: &[Chunk]) -> Self {
        let mut index = HashMap::<String, IndexMap<String, IndexSet<usize>>>::new();
        for (at, chunk) in chunks.iter().enumerate().filter(|(_, chunk)| !chunk.is_trial) {
            let includers = chunk.data.get("__sls_included_from__").and_then(Json::as_array);
            let files = includers
                .into_iter()
                .flatten()
                .filter_map(Json::as_str)
                .chain([chunk.sls.as_str()]);
            let names = [chunk.module.as_str(), "id"]
                .into_iter()
                .flat_map(|kind| [(kind, chunk.name.as_str()), (kind, &chunk.id)]);
            for (kind, name) in names.chain(files.map(|file| ("sls", file))) {
                index.entry(kind.into()).or_default().entry(name.into()).or_default().insert(at);
            }
        }
        Self(index)
    }

    /// The chunks that each item of a requisite refers to.
    fn referred(&self, chunk: &Chunk, requisite: &str) -> Result<Vec<Vec<usize>>, Error> {
        let items = chunk.data.get(requisite).and_then(Json::as_array).into_iter().flatten();
        let find = |item: &Json| {
            let entry = item.as_object().and_then(|entries| entries.iter().next());
            let (kind, name) = entry.map_or(("id", item), |(kind, name)| {
                (kind.split('.').next().unwrap_or(kind), name)
            });
            if name.is_null() {
                return Ok(Vec::new());
            }
            let name = python::text(name);
            self.find(kind, &name).ok_or_else(|| {
                let known =
                    self.0.get(kind).into_iter().flat_map(|all| all.keys().map(String::as_str));
                let message =
                    format!("`{requisite}` refers to `{kind}: {name}`, and there is no such state");
                chunk.error(requisite, message).hint(extend::advice(&name, known))
            })
        };
        items.map(find).collect()
    }

    /// `None` if it refers to nothing. A glob of SLS files may.
    fn find(&self, kind: &str, name: &str) -> Option<Vec<usize>> {
        let all = self.0.get(kind)?;
        let mut found: Vec<usize> = all.get(name).into_iter().flatten().copied().collect();
        if let Some(Ok(glob)) = is_glob(name).then(|| Pattern::glob(name)) {
            let matching = all.iter().filter(|(name, _)| glob.matches(name).unwrap_or(false));
            found.extend(matching.flat_map(|(_, chunks)| chunks));
        }
        (!found.is_empty() || (kind == "sls" && is_glob(name))).then_some(found)
    }
}

/// The name of a requisite, and the index of the chunk that it refers to, which is never a trial.
pub type Link = (&'static str, usize);

/// Those of each chunk, with `listen`, and with a `require` from the object of a `prereq` to its subject.
pub fn links(chunks: &[Chunk]) -> Result<Vec<Vec<Link>>, Errors> {
    let (index, mut links) = (Index::of(chunks), vec![Vec::new(); chunks.len()]);
    for (at, chunk) in chunks.iter().enumerate() {
        for requisite in KINDS.iter().map(|(name, _)| *name).chain(["listen", "listen_in"]) {
            for other in index.referred(chunk, requisite)?.into_iter().flatten() {
                match requisite {
                    "listen_in" => links[other].extend((!chunk.is_trial).then_some(("listen", at))),
                    _ => links[at].push((requisite, other)),
                }
                if requisite == "prereq" && !chunk.is_trial {
                    links[other].push(("require", at));
                }
            }
        }
    }
    Ok(links)
}

pub fn sort(chunks: Vec<Chunk>) -> Result<Vec<Chunk>, Errors> {
    let index = Index::of(&chunks);
    let orders = chunks.iter().filter_map(|chunk| chunk.data.get("order")?.as_i64());
    let cap = orders
        .fold(1, |cap, order| if order >= cap { order.saturating_add(100) } else { cap })
        as f64;
    let steps = (0..chunks.len()).map(|chunk| Step { chunk, ..Step::default() }).collect();
    let mut graph = Graph { chunks, steps, trials: HashMap::new(), edges: 0, cap };
    Errors::check(
        (0..graph.chunks.len()).filter_map(|at| graph.add_requisites(at, &index).err()).collect(),
    )?;

    let mut waiting: Vec<usize> = graph.steps.iter().map(|step| step.earlier.len()).collect();
    let mut ready: BinaryHeap<_> =
        (0..waiting.len()).filter(|at| waiting[*at] == 0).map(|at| graph.rank(at)).collect();
    let mut sorted = Vec::with_capacity(waiting.len());
    while let Some(Reverse((.., at))) = ready.pop() {
        sorted.push(at);
        for (later, reasons) in graph.steps[at].later.clone() {
            waiting[later] -= reasons.len();
            if waiting[later] == 0 {
                ready.push(graph.rank(later));
            }
        }
    }
    if let Some(stuck) = waiting.iter().position(|count| *count > 0) {
        return Err(graph.cycle(stuck, &waiting).into());
    }
    let mut chunks: Vec<Option<Chunk>> = graph.chunks.into_iter().map(Some).collect();
    let take = |step: usize| match graph.steps[step].chunk {
        at if at == step => chunks[at].take(),
        at => chunks[at].clone().map(|chunk| Chunk { is_trial: true, ..chunk }),
    };
    Ok(sorted.into_iter().filter_map(take).collect())
}

/// Orders have four decimals at most, for the place among `names`.
fn fixed(order: f64) -> i128 {
    (order * 1e6).round() as i128
}

fn number(order: f64) -> Json {
    if order.fract() == 0.0 { (order as i64).into() } else { order.into() }
}

impl Graph {
    fn add_requisites(&mut self, at: usize, index: &Index) -> Result<(), Error> {
        for (requisite, weight) in KINDS {
            for found in index.referred(&self.chunks[at], requisite)? {
                let trial = self.trials.get(&at).copied();
                for other in found {
                    match *weight {
                        PREREQ => self.add_prereq(at, other),
                        _ => trial
                            .into_iter()
                            .chain([at])
                            .for_each(|step| self.add_edge(other, step, *weight)),
                    }
                }
                if self.edges > MAX_EDGES {
                    return Err(self.chunks[at].error(
                        requisite,
                        format!("there are more than {MAX_EDGES} requisites between states"),
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_edge(&mut self, earlier: usize, later: usize, weight: u8) {
        if self.edges > MAX_EDGES {
            return;
        }
        let reasons = self.steps[earlier].later.entry(later).or_default();
        if !reasons.contains(&weight) {
            reasons.push(weight);
            self.steps[later].earlier.push((earlier, weight));
            self.edges += 1;
        }
    }

    /// First `other` is tried, then `at` runs, and then `other`.
    fn add_prereq(&mut self, at: usize, other: usize) {
        self.chunks[at].data.insert("__prerequiring__".into(), true.into());
        self.chunks[other].data.insert("__prereq__".into(), true.into());
        let trial = *self.trials.entry(other).or_insert(self.steps.len());
        if trial == self.steps.len() {
            self.steps.push(Step { chunk: other, ..Step::default() });
            for (earlier, weight) in self.steps[other]
                .earlier
                .clone()
                .into_iter()
                .filter(|(_, weight)| *weight != PREREQ)
            {
                self.add_edge(earlier, trial, weight);
            }
        }
        self.add_edge(trial, at, PREREQ);
        self.add_edge(at, other, REQUIRE);
        if let Some(own_trial) = self.trials.get(&at) {
            self.add_edge(trial, *own_trial, PREREQ);
        }
    }

    fn order_of(&self, chunk: usize) -> f64 {
        match self.chunks[chunk].data.get("order") {
            Some(Json::Number(order)) => order.as_f64().unwrap_or(self.cap),
            Some(order) if order == "last" => self.cap + LAST,
            Some(order) if order == "first" => 0.0,
            _ => self.cap,
        }
    }

    /// Also gives the chunk's `order` its final number.
    fn rank(&mut self, at: usize) -> Reverse<(i128, i128, String, String, usize)> {
        let index = self.steps[at].chunk;
        let among_names =
            self.chunks[index].data.shift_remove("name_order").and_then(|place| place.as_f64());
        let mut order = self.order_of(index) + among_names.unwrap_or(0.0) / 10_000.0;
        if order < 0.0 {
            order += self.cap + LAST;
        }
        self.chunks[index].data.insert("order".into(), number(order));

        let (mut heaviest, mut soonest) = (0, order);
        for (later, reasons) in &self.steps[at].later {
            for weight in reasons {
                if *weight >= heaviest {
                    (heaviest, soonest) =
                        (*weight, soonest.min(self.order_of(self.steps[*later].chunk)));
                }
            }
        }
        let Chunk { module, id, name, function, .. } = &self.chunks[index];
        Reverse((
            fixed(soonest),
            fixed(order),
            format!("{module}{name}{function}"),
            format!("{id}_|-"),
            at,
        ))
    }

    /// Every step that still waits has a requisite that does, so going back from one finds a cycle.
    fn cycle(&self, stuck: usize, waiting: &[usize]) -> Error {
        let (mut path, mut at) = (IndexSet::new(), stuck);
        while path.insert(at) {
            at = self.steps[at]
                .earlier
                .iter()
                .map(|(earlier, _)| *earlier)
                .find(|earlier| waiting[*earlier] > 0)
                .unwrap_or(at);
        }
        let circle = path.iter().skip_while(|step| **step != at).take(20).chain([&at]);
        let shown: Vec<String> =
            circle.map(|step| self.chunks[self.steps[*step].chunk].describe()).collect();
        self.chunks[self.steps[at].chunk]
            .error(
                "",
                format!("these states wait for one another:\n    {}", shown.join("\n    needs ")),
            )
            .hint("remove one of these requisites")
    }
}
