//! Threads for reads that can block: one as a rule, and more while all are stuck.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::probe::locked;

/// How long the queue may stand still before it gets more threads.
pub const PATIENCE: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Ahead of all that is waiting.
    First,
    Last,
}

type Task<T> = Box<dyn FnOnce() -> T + Send>;

/// Runs tasks and sends their answers. It holds one task for each key, which bounds the queue.
pub struct Pool<K, T> {
    shared: Arc<SharedQueue<K, T>>,
    most_threads: usize,
}

struct SharedQueue<K, T> {
    queue: Mutex<TaskQueue<K, T>>,
    wake: Condvar,
    answers: Sender<T>,
}

struct TaskQueue<K, T> {
    waiting: VecDeque<(K, Task<T>)>,
    /// The keys of the tasks that are waiting or running.
    unanswered: BTreeSet<K>,
    threads: usize,
    has_idle_thread: bool,
    moved_at: Instant,
    is_closed: bool,
}

impl<K: Copy + Ord + Send + 'static, T: Send + 'static> Pool<K, T> {
    pub fn new(most_threads: usize, answers: Sender<T>) -> Self {
        let queue = Mutex::new(TaskQueue {
            waiting: VecDeque::new(),
            unanswered: BTreeSet::new(),
            threads: 0,
            has_idle_thread: false,
            moved_at: Instant::now(),
            is_closed: false,
        });
        let shared = Arc::new(SharedQueue { queue, wake: Condvar::new(), answers });
        Self { shared, most_threads }
    }

    /// False, and nothing is done, if the key's previous task has not answered yet.
    pub fn ask(&self, key: K, urgency: Urgency, task: impl FnOnce() -> T + Send + 'static) -> bool {
        let is_asked = self.enqueue(key, urgency, task);
        self.set_going();
        is_asked
    }

    /// As [`Self::ask`], but the task may wait for [`Self::set_going`]: many then share a wake-up.
    pub fn enqueue(
        &self,
        key: K,
        urgency: Urgency,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> bool {
        let mut queue = locked(&self.shared.queue);
        if !queue.unanswered.insert(key) {
            return false;
        }
        match urgency {
            Urgency::First => queue.waiting.push_front((key, Box::new(task))),
            Urgency::Last => queue.waiting.push_back((key, Box::new(task))),
        }
        true
    }

    /// Drops the waiting tasks that are no longer wanted.
    pub fn retain(&self, is_wanted: impl Fn(K) -> bool) {
        let TaskQueue { waiting, unanswered, .. } = &mut *locked(&self.shared.queue);
        waiting.retain(|(key, _)| {
            let keep = is_wanted(*key);
            if !keep {
                unanswered.remove(key);
            }
            keep
        });
    }

    /// Whether tasks wait, and every thread that there may be has been stuck for `how_long`.
    pub fn is_blocked(&self, how_long: Duration) -> bool {
        let queue = locked(&self.shared.queue);
        queue.threads == self.most_threads
            && !queue.waiting.is_empty()
            && queue.moved_at.elapsed() >= how_long
    }

    /// Wakes the idle thread for the waiting tasks, or doubles the threads if all are stuck.
    pub fn set_going(&self) {
        let mut queue = locked(&self.shared.queue);
        if queue.waiting.is_empty() {
            return;
        }
        if queue.has_idle_thread {
            drop(queue);
            return self.shared.wake.notify_one();
        }
        if queue.threads > 0 && queue.moved_at.elapsed() < PATIENCE {
            return;
        }
        let room = self.most_threads - queue.threads;
        for _ in 0..queue.threads.max(1).min(queue.waiting.len()).min(room) {
            let shared = Arc::clone(&self.shared);
            let builder = std::thread::Builder::new().name("inspect".into());
            if builder.spawn(move || shared.work()).is_ok() {
                queue.threads += 1;
            }
            queue.moved_at = Instant::now();
        }
    }
}

impl<K, T> Drop for Pool<K, T> {
    fn drop(&mut self) {
        locked(&self.shared.queue).is_closed = true;
        self.shared.wake.notify_all();
    }
}

impl<K: Ord, T> SharedQueue<K, T> {
    /// One thread stays when there is nothing to do, and the others end.
    fn work(&self) {
        let mut queue = locked(&self.queue);
        while !queue.is_closed {
            if let Some((key, task)) = queue.waiting.pop_front() {
                queue.moved_at = Instant::now();
                drop(queue);
                let answer = task();
                queue = locked(&self.queue);
                // Before the answer, whose receiver may ask again at once.
                queue.unanswered.remove(&key);
                let _ = self.answers.send(answer);
            } else if queue.has_idle_thread {
                break;
            } else {
                queue.has_idle_thread = true;
                queue = self.wake.wait(queue).unwrap_or_else(PoisonError::into_inner);
                queue.has_idle_thread = false;
            }
        }
        queue.threads -= 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::channel;

    use super::*;

    #[test]
    fn behind_a_stuck_task_the_queue_holds_only_what_is_still_wanted() {
        let ((sender, answers), (release, gate)) = (channel(), channel::<()>());
        let pool = Pool::new(1, sender);
        pool.ask(0, Urgency::Last, move || gate.recv().map_or(0, |()| 0));
        while !locked(&pool.shared.queue).waiting.is_empty() {
            std::thread::yield_now();
        }
        for key in 1..1000 {
            assert!(pool.ask(key, Urgency::Last, move || key));
            assert!(!pool.ask(key, Urgency::Last, move || key));
            pool.retain(|waiting| waiting == key);
        }
        pool.ask(1000, Urgency::First, || 1000);
        drop(release);
        assert_eq!(answers.iter().take(3).collect::<Vec<_>>(), [0, 1000, 999]);
    }
}
