//! One pod's threads and CFS quota. Times are in nanoseconds.
//!
//! Work is served in the order that it comes, so its end is known as soon as it is booked. That
//! makes a burst of CPU one event rather than several.

use tailfit_core::{CFS_PERIOD, Cores, Millis};

/// How long a request keeps a thread before it goes to the back of the pod's queue.
pub const TIME_SLICE: Millis = Millis(10.0);
const PERIOD: i64 = CFS_PERIOD.nanos().0;
/// The kernel's least quota.
const LEAST_QUOTA: i64 = 1_000_000;
const UNLIMITED: i64 = i64::MAX;

#[derive(Default)]
pub(crate) struct Cpu {
    /// When each thread is next free.
    threads: Vec<i64>,
    quota: i64,
    /// How far past its quota it may run. `left` includes this amount, and the next period pays it back.
    overrun: i64,
    /// The end of the latest period in which work is booked, and the quota left in it.
    period_end: i64,
    left: i64,
    /// The quota left in the period before, which another thread may still use.
    left_before: i64,
    last_throttled: i64,
    pub used: i64,
    pub throttled_periods: u64,
}

/// When booked work first runs, and when the part that is waited for ends.
#[derive(Debug, PartialEq)]
pub(crate) struct Booking {
    pub began: i64,
    pub done: i64,
}

impl Cpu {
    /// It runs nothing before `ready`, which is `phase` into a period.
    pub fn new(ready: i64, phase: i64, threads: usize, limit: Option<Cores>, overrun: i64) -> Self {
        let (period_end, last_throttled) = (ready - phase, i64::MIN);
        let mut cpu =
            Self { overrun, period_end, left: overrun, last_throttled, ..Self::default() };
        cpu.resize(ready, threads, limit);
        cpu
    }

    pub fn resize(&mut self, now: i64, threads: usize, limit: Option<Cores>) {
        self.threads.sort_unstable_by(|a, b| b.cmp(a));
        self.threads.resize(threads.max(1), now);
        let binding = limit.filter(|limit| limit.0 < self.threads.len() as f64);
        self.quota =
            binding.map_or(UNLIMITED, |cores| (CFS_PERIOD * cores.0).nanos().0.max(LEAST_QUOTA));
        self.left = self.left.min(self.quota.saturating_add(self.overrun));
    }

    /// The quota that is available after `periods` more have begun, if nothing runs meanwhile.
    fn left_after(&self, periods: i64) -> i64 {
        let refilled = self.left.saturating_add(self.quota.saturating_mul(periods));
        refilled.min(self.quota.saturating_add(self.overrun))
    }

    /// The cores that it can use over time.
    pub fn capacity(&self) -> f64 {
        (self.quota as f64 / PERIOD as f64).min(self.threads.len() as f64)
    }

    /// How many of its threads have work at `time`.
    pub fn busy_threads(&self, time: i64) -> usize {
        self.threads.iter().filter(|free| **free >= time).count()
    }

    fn freest_thread(&self) -> usize {
        match self.threads.len() {
            1 => 0,
            _ => (0..self.threads.len()).min_by_key(|&thread| self.threads[thread]).unwrap_or(0),
        }
    }

    /// When a thread is free for work that comes at `now`.
    pub fn next_free(&self, now: i64) -> i64 {
        self.threads[self.freest_thread()].max(now)
    }

    /// Books `cpu` and then `trailing` on one thread, which runs at `speed` times a core.
    #[inline]
    pub fn book(&mut self, now: i64, cpu: i64, trailing: i64, speed: f64) -> Booking {
        let thread = self.freest_thread();
        let booking = self.run(self.threads[thread].max(now), cpu, speed);
        self.threads[thread] =
            if trailing > 0 { self.run(booking.done, trailing, speed).done } else { booking.done };
        self.used += cpu + trailing;
        booking
    }

    #[inline]
    fn run(&mut self, from: i64, work: i64, speed: f64) -> Booking {
        let in_period = (self.period_end - PERIOD..self.period_end - work).contains(&from);
        if speed == 1.0 && (self.quota == UNLIMITED || in_period && work <= self.left) {
            self.left -= if self.quota == UNLIMITED { 0 } else { work };
            return Booking { began: from, done: from + work };
        }
        self.run_across_periods(from, work, speed)
    }

    fn run_across_periods(&mut self, mut time: i64, mut work: i64, speed: f64) -> Booking {
        let mut began = None;
        loop {
            if time >= self.period_end {
                let periods = (time - self.period_end) / PERIOD + 1;
                let (before, left) = (self.left_after(periods - 1), self.left_after(periods));
                // What is carried over cannot also be spent in the period before.
                (self.left_before, self.left) = (before - (left - self.quota), left);
                self.period_end += periods * PERIOD;
            }
            let period_start = self.period_end - PERIOD;
            let (left, end) = if time >= period_start {
                (&mut self.left, self.period_end)
            } else {
                time = time.max(period_start - PERIOD);
                (&mut self.left_before, period_start)
            };
            let done = work.min(*left).min(((end - time) as f64 * speed).ceil() as i64);
            if done > 0 {
                began.get_or_insert(time);
            }
            *left -= done;
            work -= done;
            time += (done as f64 / speed) as i64;
            if work == 0 {
                return Booking { began: began.unwrap_or(time), done: time };
            }
            if *left == 0 && time < end && self.last_throttled < end {
                self.last_throttled = end;
                self.throttled_periods += 1;
            }
            time = end;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: i64 = 1_000_000;

    #[test]
    fn work_waits_out_a_spent_quota() {
        let mut cpu = Cpu::new(0, 0, 1, Some(Cores(0.2)), 0);
        // 15 ms leave 5 of the quota. The next 10 take those, and 5 more from the next period.
        assert_eq!(cpu.book(30 * MS, 15 * MS, 0, 1.0), Booking { began: 30 * MS, done: 45 * MS });
        let second = cpu.book(40 * MS, 10 * MS, 15 * MS, 1.0);
        assert_eq!(second, Booking { began: 45 * MS, done: 105 * MS });
        // The trailing 15 ms spent the second period's quota.
        assert_eq!(cpu.book(150 * MS, MS, 0, 1.0), Booking { began: 200 * MS, done: 201 * MS });
        assert_eq!((cpu.throttled_periods, cpu.used), (2, 41 * MS));
    }

    #[test]
    fn an_overrun_is_paid_back() {
        let mut cpu = Cpu::new(0, 0, 1, Some(Cores(0.1)), 2 * MS);
        assert_eq!(cpu.book(0, 12 * MS, 0, 1.0).done, 12 * MS);
        // The second period starts 2 ms in debt, so even with its own overrun it has only 10.
        assert_eq!(cpu.book(100 * MS, 11 * MS, 0, 1.0).done, 201 * MS);
        assert_eq!(cpu.book(900 * MS, 13 * MS, 0, 1.0).done, 1001 * MS);
    }

    #[test]
    fn two_threads_share_one_quota() {
        let mut cpu = Cpu::new(0, 0, 2, Some(Cores(1.5)), 0);
        let last = (0..3000).map(|_| cpu.book(0, 7 * MS, 0, 1.0).done).max().unwrap();
        // 21 s of work at 1.5 cores: 140 periods, the last of them cut short.
        assert!((13_950 * MS..=14_000 * MS).contains(&last), "{last}");
    }
}
