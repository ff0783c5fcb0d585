//! The order of execution: a state comes after its requisites, and otherwise by `order`. A
//! requisite takes on the `order` of an earlier state that needs it. Ties are broken as in
//! Salt 3008.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::links::Index;
use super::{Chunk, Requisite};
use crate::{Error, Errors};

/// Added to the highest order, for `order: last`.
const LAST: f64 = 1_000_000.0;
const MAX_EDGES: usize = 5_000_000;

/// Salt goes by this weight when it chooses which dependent state's `order` a requisite takes on.
/// `listen` has none, as it does not affect the order.
fn weight(requisite: Requisite) -> Option<u8> {
    match requisite {
        Requisite::Onfail => Some(0),
        Requisite::OnfailAny => Some(1),
        Requisite::OnfailAll => Some(2),
        Requisite::Require => Some(3),
        Requisite::RequireAny => Some(4),
        Requisite::Onchanges => Some(5),
        Requisite::OnchangesAny => Some(6),
        Requisite::Watch => Some(7),
        Requisite::WatchAny => Some(8),
        Requisite::Prereq => Some(9),
        Requisite::Listen => None,
    }
}

/// A chunk, or the prereq check of a chunk.
#[derive(Default)]
struct Vertex {
    chunk: usize,
    /// The vertices that wait for this one, each with the requisites by which it does.
    later: IndexMap<usize, Vec<Requisite>>,
    /// The vertices that this one waits for.
    earlier: Vec<(usize, Requisite)>,
}

struct Graph {
    chunks: Vec<Chunk>,
    /// First one for each chunk, at the chunk's own index, and then the prereq checks.
    vertices: Vec<Vertex>,
    /// The vertex of each prereq check, by the index of its chunk.
    prereq_checks: HashMap<usize, usize>,
    edges: usize,
    /// The order of a state whose own `order` is not a number.
    default_order: f64,
}

/// Of the vertices that wait for nothing, the one with the lowest rank runs next.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// The chunk's own order, or that of an earlier state that needs it.
    inherited_order: i128,
    own_order: i128,
    /// Salt's first tie-breaker: the module, the name and the function, joined.
    name: String,
    /// Salt's second: the id, as it stands in a state's key.
    id: String,
    vertex: usize,
}

/// Puts the chunks in their order of execution, and adds the prereq checks.
pub fn sort(chunks: Vec<Chunk>) -> Result<Vec<Chunk>, Errors> {
    let index = Index::of(&chunks);
    let mut graph = Graph::new(chunks);
    let errors = (0..graph.chunks.len()).filter_map(|at| graph.add_requisites(at, &index).err());
    Errors::check(errors.collect())?;

    // For each vertex, how many of its edges come from vertices that are not sorted yet.
    let mut waiting: Vec<usize> = graph.vertices.iter().map(|it| it.earlier.len()).collect();
    let mut ready: BinaryHeap<_> = (0..waiting.len())
        .filter(|at| waiting[*at] == 0)
        .map(|at| Reverse(graph.rank(at)))
        .collect();
    let mut sorted = Vec::with_capacity(waiting.len());
    while let Some(Reverse(Rank { vertex, .. })) = ready.pop() {
        sorted.push(vertex);
        for (later, requisites) in graph.vertices[vertex].later.clone() {
            waiting[later] -= requisites.len();
            if waiting[later] == 0 {
                ready.push(Reverse(graph.rank(later)));
            }
        }
    }
    if let Some(stuck) = waiting.iter().position(|count| *count > 0) {
        return Err(graph.cycle(stuck, &waiting).into());
    }
    let mut chunks: Vec<Option<Chunk>> = graph.chunks.into_iter().map(Some).collect();
    let take = |vertex: usize| match graph.vertices[vertex].chunk {
        at if at == vertex => chunks[at].take(),
        at => chunks[at].clone().map(|chunk| Chunk { is_prereq_check: true, ..chunk }),
    };
    Ok(sorted.into_iter().filter_map(take).collect())
}

/// Makes orders comparable. They have four decimals at most, for the position among `names`.
fn fixed_point(order: f64) -> i128 {
    (order * 1e6).round() as i128
}

fn number(order: f64) -> Json {
    if order.fract() == 0.0 { (order as i64).into() } else { order.into() }
}

impl Graph {
    fn new(chunks: Vec<Chunk>) -> Self {
        let mut default_order = 1;
        for order in chunks.iter().filter_map(|chunk| chunk.data.get("order")?.as_i64()) {
            if order >= default_order {
                default_order = order.saturating_add(100);
            }
        }
        Self {
            vertices: (0..chunks.len())
                .map(|chunk| Vertex { chunk, ..Vertex::default() })
                .collect(),
            chunks,
            prereq_checks: HashMap::new(),
            edges: 0,
            default_order: default_order as f64,
        }
    }

    fn add_requisites(&mut self, at: usize, index: &Index) -> Result<(), Error> {
        for requisite in Requisite::ALL.into_iter().filter(|it| *it != Requisite::Listen) {
            for targets in index.targets(&self.chunks[at], requisite.name())? {
                let prereq_check = self.prereq_checks.get(&at).copied();
                for target in targets {
                    if requisite == Requisite::Prereq {
                        self.add_prereq(at, target);
                        continue;
                    }
                    for vertex in prereq_check.into_iter().chain([at]) {
                        self.add_edge(target, vertex, requisite);
                    }
                }
                if self.edges > MAX_EDGES {
                    return Err(self.chunks[at].error(
                        requisite.name(),
                        format!("there are more than {MAX_EDGES} requisites between states"),
                    ));
                }
            }
        }
        Ok(())
    }

    fn add_edge(&mut self, earlier: usize, later: usize, requisite: Requisite) {
        if self.edges > MAX_EDGES {
            return;
        }
        let requisites = self.vertices[earlier].later.entry(later).or_default();
        if !requisites.contains(&requisite) {
            requisites.push(requisite);
            self.vertices[later].earlier.push((earlier, requisite));
            self.edges += 1;
        }
    }

    /// The chunk `at` has `prereq: target`. First comes the prereq check of `target`, then `at`,
    /// and then `target` itself.
    fn add_prereq(&mut self, at: usize, target: usize) {
        self.chunks[at].data.insert("__prerequiring__".into(), true.into());
        self.chunks[target].data.insert("__prereq__".into(), true.into());
        let check = *self.prereq_checks.entry(target).or_insert(self.vertices.len());
        if check == self.vertices.len() {
            self.vertices.push(Vertex { chunk: target, ..Vertex::default() });
            for (earlier, requisite) in self.vertices[target].earlier.clone() {
                if requisite != Requisite::Prereq {
                    self.add_edge(earlier, check, requisite);
                }
            }
        }
        self.add_edge(check, at, Requisite::Prereq);
        self.add_edge(at, target, Requisite::Require);
        if let Some(own_check) = self.prereq_checks.get(&at) {
            self.add_edge(check, *own_check, Requisite::Prereq);
        }
    }

    fn order_of(&self, chunk: usize) -> f64 {
        match self.chunks[chunk].data.get("order") {
            Some(Json::Number(order)) => order.as_f64().unwrap_or(self.default_order),
            Some(order) if order == "last" => self.default_order + LAST,
            Some(order) if order == "first" => 0.0,
            _ => self.default_order,
        }
    }

    /// Also replaces the chunk's `order` with its final number, which `state.show_lowstate` shows.
    fn rank(&mut self, vertex: usize) -> Rank {
        let at = self.vertices[vertex].chunk;
        let among_names =
            self.chunks[at].data.shift_remove("name_order").and_then(|position| position.as_f64());
        let mut order = self.order_of(at) + among_names.unwrap_or(0.0) / 10_000.0;
        if order < 0.0 {
            order += self.default_order + LAST;
        }
        self.chunks[at].data.insert("order".into(), number(order));

        let mut heaviest = None;
        let mut inherited_order = order;
        for (later, requisites) in &self.vertices[vertex].later {
            for requisite in requisites {
                if weight(*requisite) >= heaviest {
                    heaviest = weight(*requisite);
                    inherited_order =
                        inherited_order.min(self.order_of(self.vertices[*later].chunk));
                }
            }
        }
        let Chunk { module, id, name, function, .. } = &self.chunks[at];
        Rank {
            inherited_order: fixed_point(inherited_order),
            own_order: fixed_point(order),
            name: format!("{module}{name}{function}"),
            id: format!("{id}_|-"),
            vertex,
        }
    }

    /// Every vertex that still waits has a requisite that waits too, so going back from `stuck`
    /// finds a cycle.
    fn cycle(&self, stuck: usize, waiting: &[usize]) -> Error {
        let mut path = IndexSet::new();
        let mut at = stuck;
        while path.insert(at) {
            let mut earlier = self.vertices[at].earlier.iter().map(|(earlier, _)| *earlier);
            at = earlier.find(|earlier| waiting[*earlier] > 0).unwrap_or(at);
        }
        let cycle = path.iter().skip_while(|vertex| **vertex != at).take(20).chain([&at]);
        let shown: Vec<String> =
            cycle.map(|vertex| self.chunks[self.vertices[*vertex].chunk].describe()).collect();
        self.chunks[self.vertices[at].chunk]
            .error(
                "",
                format!("these states wait for one another:\n    {}", shown.join("\n    needs ")),
            )
            .hint("remove one of these requisites")
    }
}
