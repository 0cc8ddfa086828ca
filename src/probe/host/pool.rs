//! Threads for reads that can block: one as a rule, and another each time that all are stuck.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::probe::locked;

/// How long the queue may stand still before it gets another thread.
pub const PATIENCE: Duration = Duration::from_millis(25);
const MOST_THREADS: usize = 32;

type Job = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    threads: usize,
    idle: usize,
    moved_at: Option<Instant>,
    closed: bool,
}

#[derive(Default)]
pub struct Pool(Arc<(Mutex<State>, Condvar)>);

impl Pool {
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        locked(&self.0.0).queue.push_back(Box::new(job));
        self.0.1.notify_one();
        self.unblock();
    }

    /// Adds a thread if jobs are waiting behind stuck ones.
    pub fn unblock(&self) {
        let mut state = locked(&self.0.0);
        let is_stuck = || state.moved_at.is_none_or(|at| at.elapsed() >= PATIENCE);
        if !state.queue.is_empty() && state.idle == 0 && state.threads < MOST_THREADS && is_stuck()
        {
            let shared = Arc::clone(&self.0);
            let spawned =
                std::thread::Builder::new().name("inspect".into()).spawn(move || work(&shared));
            state.threads += usize::from(spawned.is_ok());
            state.moved_at = Some(Instant::now());
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        locked(&self.0.0).closed = true;
        self.0.1.notify_all();
    }
}

fn work((state, wake): &(Mutex<State>, Condvar)) {
    let mut guard = locked(state);
    while !guard.closed {
        if let Some(job) = guard.queue.pop_front() {
            guard.moved_at = Some(Instant::now());
            drop(guard);
            job();
            guard = locked(state);
        } else if guard.idle > 0 {
            break;
        } else {
            guard.idle += 1;
            guard = wake.wait(guard).unwrap_or_else(PoisonError::into_inner);
            guard.idle -= 1;
        }
    }
    guard.threads -= 1;
}
