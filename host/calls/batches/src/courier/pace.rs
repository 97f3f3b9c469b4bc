//! Waits that grow from a second to a minute.

use std::time::Duration;

use tokio::time::Instant;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);
/// The longest wait that a provider can ask for.
const LONGEST_ASKED: Duration = Duration::from_secs(3600);
/// So a batch's end is noticed at most a quarter of its time late.
const GROWTH: f64 = 1.25;

#[derive(Clone, Copy)]
pub(super) struct Pace {
    pub(super) due: Instant,
    wait: Duration,
}

impl Pace {
    /// Due at once.
    pub(super) fn new() -> Self {
        Self {
            due: Instant::now(),
            wait: SHORTEST,
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }

    /// Starts the next wait, which lasts at least as long as the provider has `asked`.
    pub(super) fn wait(&mut self, asked: Option<Duration>) {
        self.due = Instant::now() + self.wait.max(asked.unwrap_or_default().min(LONGEST_ASKED));
        self.wait = self.wait.mul_f64(GROWTH).min(LONGEST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn waits_grow_from_a_second_to_a_minute() {
        let mut pace = Pace::new();
        let waits = Vec::from_iter((0..30).map(|_| {
            pace.wait(None);
            pace.due - Instant::now()
        }));
        assert!(waits.is_sorted());
        assert_eq!((waits[0], waits[29]), (SHORTEST, LONGEST));
    }
}
