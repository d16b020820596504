//! The event queue: a min-heap of tasks by the time at which they are due.
//!
//! Nearly every task that is taken is added again at once, with a later time. So taking a task leaves a hole
//! at the top of the heap, and one sift-down fills it. A standard heap would need two passes.

/// A time in the high bits and a task in the low ones.
type Entry = u128;

#[derive(Default)]
pub(crate) struct EventQueue {
    heap: Vec<Entry>,
    has_hole: bool,
}

impl EventQueue {
    #[inline]
    pub fn add(&mut self, task: u32, time: i64) {
        let entry = (time as Entry) << 64 | Entry::from(task);
        if std::mem::take(&mut self.has_hole) {
            self.fill_hole(entry);
        } else {
            self.heap.push(entry);
            self.rise(self.heap.len() - 1, entry);
        }
    }

    /// When the next task is due, or `i64::MAX` if there is none.
    #[inline]
    pub fn next_time(&mut self) -> i64 {
        if std::mem::take(&mut self.has_hole)
            && let Some(last) = self.heap.pop().filter(|_| !self.heap.is_empty())
        {
            self.fill_hole(last);
        }
        self.heap.first().map_or(i64::MAX, |entry| (entry >> 64) as i64)
    }

    /// The task whose time [`EventQueue::next_time`] has just given.
    #[inline]
    pub fn take(&mut self) -> u32 {
        self.has_hole = true;
        self.heap[0] as u32
    }

    #[inline]
    fn fill_hole(&mut self, entry: Entry) {
        let mut hole = 0;
        while let Some(&left) = self.heap.get(2 * hole + 1) {
            let right = self.heap.get(2 * hole + 2).copied().unwrap_or(Entry::MAX);
            let sooner = left.min(right);
            if entry <= sooner {
                break;
            }
            self.heap[hole] = sooner;
            hole = 2 * hole + 1 + usize::from(right < left);
        }
        self.heap[hole] = entry;
    }

    fn rise(&mut self, mut hole: usize, entry: Entry) {
        while hole > 0 && entry < self.heap[(hole - 1) / 2] {
            self.heap[hole] = self.heap[(hole - 1) / 2];
            hole = (hole - 1) / 2;
        }
        self.heap[hole] = entry;
    }
}
