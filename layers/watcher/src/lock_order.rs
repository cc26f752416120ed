//! The order in which mutexes have been taken, and the cycles in it.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

/// Programs that make mutexes without end would fill the graph; it then starts afresh.
const MAX_EDGES: usize = 1 << 16;

/// One mutex was taken while another was held.
#[derive(Clone, Copy)]
pub struct Edge {
    /// Where the outer and the inner mutex were taken.
    pub sites: [usize; 2],
    /// A third mutex held meanwhile, or zero. Two orders under the same one cannot meet.
    pub guard: usize,
}

static EDGES: Mutex<BTreeMap<(usize, usize), Edge>> = Mutex::new(BTreeMap::new());

/// Records that `inner` is taken under `outer`. If that closes a cycle for the first time, returns
/// the edge by which the cycle leaves `inner`.
pub fn add(outer: usize, inner: usize, edge: Edge) -> Option<Edge> {
    // Never waits for good: in a forked child, the holder may not exist.
    let mut edges =
        (0..100).find_map(|_| EDGES.try_lock().inspect_err(|_| std::thread::yield_now()).ok())?;
    if edges.len() >= MAX_EDGES {
        edges.clear();
    }
    if let Some(known) = edges.get_mut(&(outer, inner)) {
        if known.guard == edge.guard || known.guard == 0 {
            return None;
        }
        known.guard = 0;
    } else {
        edges.insert((outer, inner), edge);
    }

    let mut seen = BTreeSet::new();
    let mut frontier = vec![(inner, None)];
    while let Some((mutex, first)) = frontier.pop() {
        for (&(_, next), step) in edges.range((mutex, 0)..=(mutex, usize::MAX)) {
            if step.guard != 0 && step.guard == edge.guard {
                continue;
            }
            let first = first.or(Some(*step));
            if next == outer {
                return first;
            }
            if seen.insert(next) {
                frontier.push((next, first));
            }
        }
    }
    None
}
