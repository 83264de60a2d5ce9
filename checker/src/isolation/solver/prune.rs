//! Settles the pairs of chains that can go only one way round, as Cobra and PolySI do.

use super::super::groups::Groups;
use super::polygraph::Polygraph;

/// What the table of ancestors may take. It is exact up to 20,000 nodes.
const MAX_BYTES: usize = 48 << 20;

/// Each chain is compared with so many before it, and gets edges from so many. Further ones mostly
/// follow from those, and the next round has the rest.
const CHAINS_COMPARED: usize = 256;
const CHAINS_SETTLED: usize = 6;

/// For each place in an order, which of the places shortly before it have a path to it.
struct Ancestors {
    /// A row has the word of its own place and so many, less one, before that.
    words: usize,
    bits: Vec<u64>,
}

impl Ancestors {
    fn new(edges: &[(u32, u32)], places: &[u32]) -> Ancestors {
        let words = (MAX_BYTES / 8 / places.len().max(1))
            .max(1)
            .min(places.len() / 64)
            + 1;
        let edges = edges
            .iter()
            .map(|(from, to)| (places[*from as usize], places[*to as usize]));
        let edges = Groups::of_each(places.len(), edges, |(_, to)| *to);
        let mut bits = vec![0u64; places.len() * words];
        for place in 0..places.len() {
            let (earlier, later) = bits.split_at_mut(place * words);
            let row = &mut later[..words];
            row[0] = 1 << (place % 64);
            for from in edges.of(place as u32).iter().map(|edge| edge.0 as usize) {
                let overlap = row.iter_mut().skip(place / 64 - from / 64);
                overlap
                    .zip(&earlier[from * words..][..words])
                    .for_each(|(own, other)| *own |= other);
            }
        }
        Ancestors { words, bits }
    }

    /// `None` if the two are too far apart to tell.
    fn reaches(&self, from: u32, to: u32) -> Option<bool> {
        let (from, to) = (from as usize, to as usize);
        let Some(word) = (to / 64).checked_sub(from / 64) else {
            return Some(false);
        };
        (word < self.words).then(|| self.bits[to * self.words + word] >> (from % 64) & 1 == 1)
    }
}

/// New edges that every schedule has, or the transactions of two chains that can go neither way.
pub fn forced_edges(graph: &Polygraph<'_>, order: &[u32]) -> Result<Vec<(u32, u32)>, Vec<u32>> {
    let mut places = vec![0; order.len()];
    (0..)
        .zip(order)
        .for_each(|(place, node)| places[*node as usize] = place);
    let ancestors = Ancestors::new(&graph.edges, &places);
    let place = |node: u32| places[node as usize];
    let reaches = |from, to| ancestors.reaches(place(from), place(to));
    let closes_cycle = |(from, to): (u32, u32)| reaches(to, from) == Some(true);
    let mut forced = Vec::new();
    for key in 0..graph.chains.count() {
        let mut chains = graph.chains.of(key).to_vec();
        chains.sort_unstable_by_key(|chain| place(chain.start));
        for later in &chains {
            let begun = chains.partition_point(|chain| place(chain.start) < place(later.end));
            let rivals = chains[..begun]
                .iter()
                .rev()
                .filter(|it| it.first != later.first);
            let near = rivals.take_while(|it| reaches(it.start, later.start).is_some());
            let mut settled = 0;
            for earlier in near.take(CHAINS_COMPARED) {
                let edges = earlier.before(later);
                let is_new = |(from, to): &(u32, u32)| reaches(*from, *to) != Some(true);
                if !later.before(earlier).into_iter().any(closes_cycle) || !edges.iter().any(is_new)
                {
                    continue;
                }
                if edges.into_iter().any(closes_cycle) {
                    return Err(graph.txns_at([earlier, later]));
                }
                forced.extend(edges.into_iter().filter(is_new));
                settled += 1;
                if settled == CHAINS_SETTLED {
                    break;
                }
            }
        }
    }
    forced.dedup();
    Ok(forced)
}
