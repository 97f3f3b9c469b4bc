//! The memory budget that all live instances share.
//!
//! Instances start only while what they are expected to need fits in three quarters of the budget. The
//! rest is left for growth, which would otherwise always fail in a run that fills the budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use warpline_core::Generated;

use crate::halt::Halt;
use crate::limits::{KB, Limit, MB};

/// The max live instances. Each takes six memory mappings, and Linux allows 65,530 by default.
pub(crate) const MOST_INSTANCES: u32 = 8000;

/// The max budget in bytes. It keeps a share, in kilobytes, within the `u32` that a semaphore takes.
const LARGEST_BUDGET: u64 = 1 << 41;

/// Bytes added to an instance's share for the part of its native stack and bookkeeping usually touched.
const INSTANCE_OVERHEAD: u64 = 64 * KB;

/// Values of this size are counted until their rows are written. The row window bounds smaller ones.
const LEAST_KEPT_BYTES: usize = 64 << 10;
/// Kept values may take this much under any budget, which is more than the row window opens at once.
const LEAST_ROOM_FOR_KEPT: u64 = 1024 * MB;

pub(crate) struct Budget {
    bytes: u64,
    used: AtomicU64,
    starting_kb: u64,
    starts: Arc<Semaphore>,
    /// The bytes of large values that have outlived their instances.
    kept: Arc<AtomicU64>,
}

/// The memory of a finished row's values, which is given back when the row leaves memory.
#[derive(Debug)]
struct Kept {
    all: Arc<AtomicU64>,
    bytes: u64,
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.all.fetch_sub(self.bytes, Relaxed);
    }
}

impl Budget {
    pub(crate) fn new(bytes: u64) -> Self {
        let bytes = bytes.min(LARGEST_BUDGET);
        let starting_kb = (bytes / 4 * 3 / KB).max(1);
        Self {
            bytes,
            used: AtomicU64::new(0),
            starting_kb,
            starts: Arc::new(Semaphore::new(starting_kb as usize)),
            kept: Arc::default(),
        }
    }

    /// What task admission reserves, from the whole budget, for an instance measured at `bytes`.
    pub(crate) fn charge(&self, bytes: u64) -> u64 {
        (self.share_kb(bytes) * KB * 4).div_ceil(3).min(self.bytes)
    }

    /// Waits until an instance that is expected to need `expected` bytes may start.
    pub(crate) async fn open(self: &Arc<Self>, expected: u64, limit: u64) -> Account {
        let share = self.share_kb(expected) as u32;
        Account {
            budget: self.clone(),
            _share: self.starts.clone().acquire_many_owned(share).await.ok(),
            limit,
            used: 0,
            peak: 0,
        }
    }

    fn share_kb(&self, bytes: u64) -> u64 {
        let least = self.starting_kb.div_ceil(MOST_INSTANCES.into());
        let wanted = (bytes + INSTANCE_OVERHEAD).div_ceil(KB);
        wanted.clamp(least, self.starting_kb)
    }
}

/// What a column's instances are expected to need. It rises when one is refused memory, so that the
/// next ones wait for their turn instead of failing too, and sinks again as smaller ones finish.
#[derive(Default)]
pub(crate) struct Footprint {
    measured: u64,
    extra: AtomicU64,
}

impl Footprint {
    pub(crate) fn new(measured: u64) -> Self {
        Self {
            measured,
            extra: AtomicU64::new(0),
        }
    }

    pub(crate) fn measured(&self) -> u64 {
        self.measured
    }

    pub(crate) fn expected(&self) -> u64 {
        self.measured + self.extra.load(Relaxed)
    }

    /// Records a refusal at `wanted` bytes. The instance was still growing, so expect twice as much.
    pub(crate) fn refused_at(&self, wanted: u64) {
        let extra = (wanted * 2).saturating_sub(self.measured);
        self.extra.fetch_max(extra, Relaxed);
    }

    pub(crate) fn finished_at(&self, peak: u64) {
        const SINKING_STEPS: u64 = 16;
        let needed = peak.saturating_sub(self.measured);
        self.extra.update(Relaxed, Relaxed, |extra| {
            extra - extra.saturating_sub(needed).div_ceil(SINKING_STEPS)
        });
    }
}

/// One instance's memory: its own, and what the host holds for it.
pub(crate) struct Account {
    budget: Arc<Budget>,
    _share: Option<OwnedSemaphorePermit>,
    limit: u64,
    used: u64,
    peak: u64,
}

impl Account {
    pub(crate) fn take(&mut self, bytes: usize) -> Result<(), Halt> {
        let bytes = bytes as u64;
        let wanted = self.used.saturating_add(bytes);
        let budget = self.budget.bytes;
        if wanted > self.limit {
            return Err(Halt::Breach(Limit::Memory));
        }
        if wanted > budget {
            let megabytes = budget / MB;
            return Err(Halt::OverBudget { megabytes });
        }
        let fits = |used: u64| Some(used + bytes).filter(|&used| used <= budget);
        (self.budget.used.try_update(Relaxed, Relaxed, fits))
            .map_err(|_| Halt::Crowded { wanted })?;
        self.used = wanted;
        self.peak = self.peak.max(wanted);
        Ok(())
    }

    pub(crate) fn give_back(&mut self, bytes: usize) {
        self.used -= bytes as u64;
        self.budget.used.fetch_sub(bytes as u64, Relaxed);
    }

    /// Charges a row's values to this instance while it lives, and to all plugins from then on.
    pub(crate) fn keep(&mut self, values: Generated) -> Result<Generated, Halt> {
        let bytes = values.bytes();
        self.take(bytes)?;
        if bytes < LEAST_KEPT_BYTES {
            return Ok(values);
        }
        let (all, bytes) = (self.budget.kept.clone(), bytes as u64);
        let room = self.budget.bytes.max(LEAST_ROOM_FOR_KEPT);
        all.try_update(Relaxed, Relaxed, |kept| {
            Some(kept + bytes).filter(|&kept| kept <= room)
        })
        .map_err(|_| Halt::Crowded { wanted: 0 })?;
        Ok(values.charged(Arc::new(Kept { all, bytes })))
    }

    pub(crate) fn peak(&self) -> u64 {
        self.peak
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.used, Relaxed);
    }
}

/// Charges growth to the account. A refusal ends the instance: a guest that was merely told "no" could
/// give a result that depends on what else was running.
impl wasmtime::ResourceLimiter for Account {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(to.saturating_sub(from))?;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        _: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.take(to.saturating_sub(from).saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }

    fn instances(&self) -> usize {
        500
    }

    fn tables(&self) -> usize {
        16
    }

    fn memories(&self) -> usize {
        4
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_budget_admits_more_instances_than_the_process_can_map() {
        for bytes in [64 * MB, 4096 * MB, 1 << 40] {
            let charge = Budget::new(bytes).charge(0);
            assert!(bytes / charge <= MOST_INSTANCES.into());
        }
    }

    #[tokio::test]
    async fn values_stay_charged_after_their_instances_until_they_are_dropped() {
        let budget = Arc::new(Budget::new(64 * MB));
        budget.kept.store(LEAST_ROOM_FOR_KEPT - 3 * MB, Relaxed);
        let keep = async || {
            let value = Generated::from(serde_json::json!("x".repeat(2 * MB as usize)));
            budget.open(0, 256 * MB).await.keep(value)
        };
        let first = keep().await.unwrap();
        assert!(matches!(keep().await, Err(Halt::Crowded { .. })));
        drop(first);
        assert!(keep().await.is_ok());
    }
}
