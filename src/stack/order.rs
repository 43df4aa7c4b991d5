//! Runs work in parallel, in the order that `needs` gives. A graph lists for each node the nodes
//! that must come before it.

use crate::base::parallel::lock;
use anyhow::Result;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};

pub type Graph = Vec<Vec<usize>>;

/// Builds the graph from names. A name that is not among the nodes is ignored.
pub fn indices<'a>(nodes: impl Iterator<Item = (&'a str, &'a [String])> + Clone) -> Graph {
    let positions: BTreeMap<&str, usize> = nodes
        .clone()
        .enumerate()
        .map(|(at, (name, _))| (name, at))
        .collect();
    nodes
        .map(|(_, needs)| {
            needs
                .iter()
                .filter_map(|need| positions.get(need.as_str()).copied())
                .collect()
        })
        .collect()
}

pub fn reversed(graph: &Graph) -> Graph {
    let mut reversed = vec![Vec::new(); graph.len()];
    for (node, befores) in graph.iter().enumerate() {
        for before in befores {
            reversed
                .get_mut(*before)
                .into_iter()
                .for_each(|afters| afters.push(node));
        }
    }
    reversed
}

/// Finds a cycle, and returns it with its first node repeated at its end.
pub fn cycle(graph: &Graph) -> Option<Vec<usize>> {
    let mut progress = Progress::new(graph);
    while let Some(node) = progress.ready.pop_front() {
        progress.finish(node);
    }
    // Each node that is left waits for another that is left, so following them must loop.
    let is_left = |node: &usize| {
        progress
            .waiting_for
            .get(*node)
            .is_some_and(|count| *count > 0)
    };
    let mut path = Vec::new();
    let mut visited = BTreeMap::new();
    let mut node = (0..graph.len()).find(is_left)?;
    loop {
        path.push(node);
        if let Some(start) = visited.insert(node, path.len() - 1) {
            return Some(path.split_off(start));
        }
        node = graph.get(node)?.iter().copied().find(is_left)?;
    }
}

struct Progress {
    afters: Graph,
    waiting_for: Vec<usize>,
    ready: VecDeque<usize>,
    running: usize,
}

impl Progress {
    fn new(graph: &Graph) -> Self {
        let waiting_for: Vec<usize> = graph.iter().map(Vec::len).collect();
        let ready = waiting_for
            .iter()
            .enumerate()
            .filter(|(_, count)| **count == 0)
            .map(|(node, _)| node)
            .collect();
        Self {
            afters: reversed(graph),
            waiting_for,
            ready,
            running: 0,
        }
    }

    fn finish(&mut self, node: usize) {
        for after in self.afters.get(node).into_iter().flatten() {
            if let Some(count) = self.waiting_for.get_mut(*after) {
                *count -= 1;
                self.ready.extend((*count == 0).then_some(*after));
            }
        }
    }
}

/// Runs `work` for each item in the graph's order. An item's outcome is `None` if it was skipped
/// because one before it failed.
pub fn run<I: Sync, T: Send>(
    items: &[I],
    graph: &Graph,
    threads: usize,
    work: impl Fn(&I) -> Result<T> + Sync,
) -> Vec<Option<Result<T>>> {
    let progress = Mutex::new(Progress::new(graph));
    let changed = Condvar::new();
    let outcomes = Mutex::new(BTreeMap::new());
    let next = || {
        let idle = |progress: &mut Progress| progress.ready.is_empty() && progress.running > 0;
        let mut progress = changed
            .wait_while(lock(&progress), idle)
            .unwrap_or_else(PoisonError::into_inner);
        let node = progress.ready.pop_front()?;
        progress.running += 1;
        Some(node)
    };
    std::thread::scope(|scope| {
        for _ in 0..threads.min(items.len()) {
            scope.spawn(|| {
                while let Some(node) = next() {
                    let outcome = items.get(node).map(&work);
                    let mut progress = lock(&progress);
                    progress.running -= 1;
                    if matches!(outcome, Some(Ok(_))) {
                        progress.finish(node);
                    }
                    lock(&outcomes).extend(outcome.map(|outcome| (node, outcome)));
                    changed.notify_all();
                }
            });
        }
    });
    let mut outcomes = lock(&outcomes);
    (0..items.len())
        .map(|node| outcomes.remove(&node))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_named_without_what_only_hangs_on_it() {
        assert_eq!(
            cycle(&vec![vec![1], vec![2], vec![1], vec![]]),
            Some(vec![1, 2, 1])
        );
        assert_eq!(cycle(&vec![vec![0]]), Some(vec![0, 0]));
        assert_eq!(cycle(&vec![vec![1, 2, 2], vec![2], vec![]]), None);
    }

    #[test]
    fn a_failure_skips_what_needs_it_and_nothing_else() {
        let graph = vec![vec![], vec![0], vec![1], vec![4], vec![]];
        let started = Mutex::new(Vec::new());
        let outcomes = run(&[0, 1, 2, 3, 4], &graph, 3, |node| {
            lock(&started).push(*node);
            anyhow::ensure!(*node != 0);
            Ok(())
        });
        let succeeded: Vec<_> = outcomes
            .iter()
            .map(|outcome| outcome.as_ref().map(Result::is_ok))
            .collect();
        assert_eq!(succeeded, [Some(false), None, None, Some(true), Some(true)]);
        let position = |node| lock(&started).iter().position(|started| *started == node);
        assert!(position(4) < position(3));
    }
}
