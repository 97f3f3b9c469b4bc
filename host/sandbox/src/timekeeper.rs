//! The time limits, kept from outside the guest so that they also bind one that is blocked.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::{Instant, sleep_until};

use crate::halt::Halt;
use crate::limits::{Limit, Limits};

#[derive(Default)]
pub(crate) struct Timekeeper {
    excused: AtomicBool,
    new_row: AtomicBool,
}

impl Timekeeper {
    pub(crate) fn start_row(&self) {
        self.new_row.store(true, Relaxed);
    }

    /// Awaits `wait` without counting it as wall time. It is for a call, or for a turn on a thread.
    pub(crate) async fn excuse<T>(&self, wait: impl Future<Output = T>) -> T {
        self.excused.store(true, Relaxed);
        let done = wait.await;
        self.excused.store(false, Relaxed);
        done
    }

    /// Runs `guest`, and drops it once it passes its CPU or wall limit. A guest that computes yields at
    /// every epoch, so the limits are checked often.
    pub(crate) async fn watch<T>(
        &self,
        limits: &Limits,
        guest: impl Future<Output = wasmtime::Result<T>>,
    ) -> wasmtime::Result<T> {
        let mut guest = pin!(guest);
        let mut alarm = pin!(None);
        let (mut cpu, mut wall) = (Duration::ZERO, Duration::ZERO);
        let mut blocked_since = None;
        poll_fn(|context| {
            let since = blocked_since.take().unwrap_or_else(Instant::now);
            let cpu_before = thread_cpu_time();
            if let Poll::Ready(done) = guest.as_mut().poll(context) {
                return Poll::Ready(done);
            }
            let now = Instant::now();
            if self.new_row.swap(false, Relaxed) {
                (cpu, wall) = (Duration::ZERO, Duration::ZERO);
            } else {
                cpu += thread_cpu_time().saturating_sub(cpu_before);
                wall += now - since;
            }
            let breach = |limit| Poll::Ready(Err(Halt::Breach(limit).into()));
            if cpu >= limits.cpu() {
                return breach(Limit::Cpu);
            }
            if wall >= limits.wall() {
                return breach(Limit::Wall);
            }
            if self.excused.load(Relaxed) {
                return Poll::Pending;
            }
            blocked_since = Some(now);
            alarm.set(Some(sleep_until(now + (limits.wall() - wall))));
            match alarm.as_mut().as_pin_mut().map(|alarm| alarm.poll(context)) {
                Some(Poll::Ready(())) => breach(Limit::Wall),
                _ => Poll::Pending,
            }
        })
        .await
    }
}

fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}
