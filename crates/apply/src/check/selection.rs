//! Chooses the states that `state.sls_id` applies.

use brine_sls::states::{Chunk, Link, Requisite};
use brine_sls::{Error, suggest};

/// For each chunk, whether it has this id or is a requisite, however indirect, of one that has.
pub fn with_requisites(
    id: &str,
    chunks: &[Chunk],
    links: &[Vec<Link>],
) -> Result<Vec<bool>, Error> {
    let mut pending: Vec<usize> = (0..chunks.len()).filter(|at| chunks[*at].id == id).collect();
    if pending.is_empty() {
        let hint = match suggest::closest(id, chunks.iter().map(|chunk| chunk.id.as_str())) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "state.show_sls lists the ids".into(),
        };
        return Err(Error::new(format!("these files have no state with the id `{id}`")).hint(hint));
    }
    let mut wanted = vec![false; chunks.len()];
    while let Some(at) = pending.pop() {
        if wanted[at] {
            continue;
        }
        wanted[at] = true;
        for link in &links[at] {
            match link.requisite {
                Requisite::Listen => {}
                // A `prereq` needs only the check of its target, and not the target itself.
                Requisite::Prereq => {
                    let key = chunks[link.target].key();
                    let is_its_check = |chunk: &Chunk| chunk.is_prereq_check && chunk.key() == key;
                    pending.extend(chunks.iter().position(is_its_check));
                }
                _ => pending.push(link.target),
            }
        }
    }
    Ok(wanted)
}
