use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;
use tokio::time::Instant;

use crate::prefix::Siblings;
use crate::{Cut, RequestAdmissionItem};

/// How often the oldest waiter may be passed by later arrivals, unless twice the cap is more.
const LEAST_PASSES: u32 = 256;

/// A waiter's arrival number and its line. Of two ids, the lower is the older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WaiterId {
    number: u64,
    pub line: usize,
}

pub(crate) struct Waiter<W> {
    pub item: RequestAdmissionItem,
    /// It is not served before this.
    pub due: Instant,
    pub deadline: Option<Instant>,
    pub caller: W,
}

/// One endpoint's waiters, with a line for each domain.
///
/// Lines take turns. Each has a virtual clock that ticks when one of its waiters is served, and the
/// line whose clock is furthest behind goes next. An idle line rejoins at the queue's clock, so that
/// it cannot save up turns.
pub(crate) struct RequestFairQueue<W> {
    lines: Vec<Line<W>>,
    deadlines: BTreeSet<(Instant, WaiterId)>,
    clock: u64,
    arrivals: u64,
}

struct Line<W> {
    waiters: BTreeMap<u64, Waiter<W>>,
    siblings: Siblings,
    clock: u64,
    /// The last arrival before the oldest waiter became that, and how many later ones have passed it.
    passes: (u64, u32),
}

impl<W> RequestFairQueue<W> {
    pub(crate) fn new(lines: usize) -> Self {
        let line = |_| Line {
            waiters: BTreeMap::new(),
            siblings: Siblings::default(),
            clock: 0,
            passes: (0, 0),
        };
        Self {
            lines: (0..lines).map(line).collect(),
            deadlines: BTreeSet::new(),
            clock: 0,
            arrivals: 0,
        }
    }

    pub(crate) fn waiting(&self, line: usize) -> u32 {
        u32::try_from(self.lines[line].waiters.len()).unwrap_or(u32::MAX)
    }

    pub(crate) fn siblings(&mut self, line: usize) -> &mut Siblings {
        &mut self.lines[line].siblings
    }

    /// Adds a waiter, to the `family` of a cut if it should follow that.
    pub(crate) fn push(&mut self, line: usize, waiter: Waiter<W>, family: Option<Cut>) -> WaiterId {
        self.arrivals += 1;
        let id = WaiterId {
            number: self.arrivals,
            line,
        };
        self.deadlines
            .extend(waiter.deadline.map(|deadline| (deadline, id)));
        let line = &mut self.lines[line];
        line.siblings
            .insert(id.number, &waiter.item.ordering_prefix(), family);
        line.waiters.insert(id.number, waiter);
        id
    }

    /// The oldest waiter of each line that has any, in the order of the lines' turns.
    pub(crate) fn heads(&self) -> SmallVec<[WaiterId; 4]> {
        let heads = self
            .lines
            .iter()
            .enumerate()
            .filter_map(|(line, Line { waiters, .. })| {
                Some(WaiterId {
                    number: *waiters.first_key_value()?.0,
                    line,
                })
            });
        let mut heads = SmallVec::from_iter(heads);
        heads
            .sort_unstable_by_key(|id: &WaiterId| (self.lines[id.line].clock.max(self.clock), *id));
        heads
    }

    /// A line's waiters to consider, best first. Without shared prefixes they are the oldest.
    pub(crate) fn candidates(
        &self,
        line: usize,
        most: usize,
        is_for_probe: bool,
    ) -> impl Iterator<Item = (WaiterId, &Waiter<W>)> {
        let Line {
            waiters, siblings, ..
        } = &self.lines[line];
        (siblings.candidates(most, is_for_probe))
            .filter_map(move |number| Some((WaiterId { number, line }, waiters.get(&number)?)))
    }

    /// A line's oldest waiter, if it may be passed no more.
    pub(crate) fn overdue(&self, line: usize, cap: u32) -> Option<(WaiterId, &Waiter<W>)> {
        let Line {
            waiters,
            passes: (_, passes),
            ..
        } = &self.lines[line];
        let (&number, waiter) = waiters.first_key_value()?;
        (*passes >= LEAST_PASSES.max(cap.saturating_mul(2)))
            .then_some((WaiterId { number, line }, waiter))
    }

    pub(crate) fn newest(&self, line: usize) -> Option<&Waiter<W>> {
        Some(self.lines[line].waiters.last_key_value()?.1)
    }

    pub(crate) fn get(&self, id: WaiterId) -> Option<&Waiter<W>> {
        self.lines[id.line].waiters.get(&id.number)
    }

    /// Removes a waiter that gets its lease, and charges its line one turn.
    pub(crate) fn serve(&mut self, id: WaiterId) -> Option<Waiter<W>> {
        let waiter = self.remove(id)?;
        let line = &mut self.lines[id.line];
        line.passes.1 += u32::from(id.number > line.passes.0);
        self.clock = self.clock.max(line.clock);
        line.clock = self.clock + 1;
        Some(waiter)
    }

    pub(crate) fn remove(&mut self, id: WaiterId) -> Option<Waiter<W>> {
        let line = &mut self.lines[id.line];
        let waiter = line.waiters.remove(&id.number)?;
        line.siblings
            .remove(id.number, &waiter.item.ordering_prefix());
        if (line.waiters.first_key_value()).is_none_or(|(oldest, _)| id.number < *oldest) {
            line.passes = (self.arrivals, 0);
        }
        if let Some(deadline) = waiter.deadline {
            self.deadlines.remove(&(deadline, id));
        }
        Some(waiter)
    }

    pub(crate) fn first_deadline(&self) -> Option<(Instant, WaiterId)> {
        self.deadlines.first().copied()
    }
}
