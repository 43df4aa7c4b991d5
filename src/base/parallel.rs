//! Helpers to run work in parallel, and to share its results between threads.

use super::error;
use anyhow::Result;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

/// Locks the mutex even if it is poisoned, since no holder leaves its data half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps `items` on up to `threads` threads, keeping their order.
pub fn map<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let done = Mutex::new(Vec::with_capacity(items.len()));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            lock(&done).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(items.len()) {
            // If the system cannot start another thread, the existing ones do all the work.
            let _ = std::thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    let mut done = done.into_inner().unwrap_or_else(PoisonError::into_inner);
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs two functions in parallel.
pub fn both<A: Send, B>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B) -> (A, B) {
    std::thread::scope(|scope| {
        let (first, second) = (scope.spawn(first), second());
        let first = first.join();
        (
            first.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            second,
        )
    })
}

/// Limits how many threads do something at once.
pub struct Semaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

impl Semaphore {
    pub fn of(most: usize) -> Self {
        Self {
            free: Mutex::new(most),
            freed: Condvar::new(),
        }
    }

    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let free = self.freed.wait_while(lock(&self.free), |free| *free == 0);
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        let result = work();
        *lock(&self.free) += 1;
        self.freed.notify_one();
        result
    }
}

/// Computes each key's value once. Other threads that ask for the key wait, and get the same value
/// or the same error.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceLock<Result<V>>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn get(&self, key: K, compute: impl FnOnce() -> Result<V>) -> Result<V> {
        let cell = Arc::clone(lock(&self.0).entry(key).or_default());
        match cell.get_or_init(compute) {
            Ok(value) => Ok(value.clone()),
            Err(cause) => Err(error::duplicate(cause)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_is_kept_and_shared_work_runs_once() {
        let runs = AtomicUsize::new(0);
        let memo = Memo::default();
        let numbers: Vec<usize> = (0..100).collect();
        let sums = map(&numbers, 8, |number| {
            let base = memo.get("base", || Ok(runs.fetch_add(1, Ordering::SeqCst) + 1));
            number + base.unwrap()
        });
        assert_eq!(sums, (1..=100).collect::<Vec<_>>());
    }
}
