/// Decides which refusals are chance, and change nothing.
///
/// Each request earns a share of a refusal as credit. A real limit soon spends it, or refuses many
/// requests in a row, because a forgiven request is replaced at once.
pub(super) struct Noise {
    credit: f64,
    most_credit: f64,
    /// A share of refusals that backing off did not remove, and for how many more requests it holds.
    measured: Option<(f64, u64)>,
    next_lifetime: u64,
}

impl Noise {
    pub(super) fn new(maximum: u32) -> Self {
        Self {
            credit: 2.0,
            most_credit: 24.0 + f64::from(maximum),
            measured: None,
            next_lifetime: 200,
        }
    }

    pub(super) fn is_measured(&self) -> bool {
        self.measured.is_some()
    }

    fn share(&self, usual: f64) -> f64 {
        self.measured.map_or(usual, |(share, _)| share.max(usual))
    }

    pub(super) fn earn(&mut self, usual: f64) {
        let share = self.share(usual);
        self.credit = (self.credit + share).min(2.0 + self.most_credit * share / (1.0 - share));
        self.measured =
            (self.measured).and_then(|(share, left)| Some((share, left.checked_sub(1)?)));
    }

    /// `run` is how many were refused in a row.
    pub(super) fn forgive(&mut self, usual: f64, run: u32) -> bool {
        const TOO_UNLIKELY: f64 = 2e-4;
        let forgiven = self.credit >= 1.0 && self.share(usual).powf(run.into()) > TOO_UNLIKELY;
        self.credit = if forgiven { self.credit - 1.0 } else { 0.0 };
        forgiven
    }

    /// Expects `share` of requests to be refused, with a margin. The belief lapses in case it is
    /// wrong, and lasts longer each time it returns.
    pub(super) fn expect(&mut self, share: f64) {
        const MARGIN: f64 = 2.5;
        let odds = (MARGIN * share / (1.0 - share)).clamp(0.15, 40.0);
        self.measured = Some((odds / (1.0 + odds), self.next_lifetime * (1 + odds as u64)));
        self.next_lifetime = (self.next_lifetime * 4).min(1 << 16);
        self.credit = 2.0 + 2.0 * odds;
    }
}
