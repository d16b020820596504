//! A pod's slots: the calls that it holds at once, and the queue of those that wait.

use std::collections::VecDeque;

pub(crate) struct Slots {
    free: u32,
    /// Each task, with the time at which it began to wait.
    waiting: VecDeque<(u32, i64)>,
}

impl Slots {
    pub fn new(count: u32) -> Self {
        Self { free: count, waiting: VecDeque::new() }
    }

    /// Gives `task` a slot and returns true, or else puts it in the queue.
    pub fn take(&mut self, task: u32, now: i64) -> bool {
        let is_free = self.free > 0;
        self.free -= u32::from(is_free);
        self.waiting.extend((!is_free).then_some((task, now)));
        is_free
    }

    /// Frees a slot, and returns the task that gets it.
    pub fn release(&mut self) -> Option<u32> {
        let next = self.waiting.pop_front();
        self.free += u32::from(next.is_none());
        next.map(|(task, _)| task)
    }

    /// How long the first task in the queue has waited.
    pub fn longest_wait(&self, now: i64) -> i64 {
        self.waiting.front().map_or(0, |(_, since)| now - since)
    }
}
