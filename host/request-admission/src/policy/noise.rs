/// Decides which refusals are chance, and change nothing.
///
/// Each request earns a share of a refusal as credit. A real limit soon spends it, or refuses many
/// requests in a row, because a forgiven request is replaced at once.
pub(super) struct Noise {
    credit: f64,
    maximum: f64,
    /// A share of refusals that backing off did not remove, and for how many more requests it holds.
    measured: Option<(f64, u64)>,
    next_lifetime: u64,
}

/// So that a refusal or two in the first few requests mean nothing.
const FREE_CREDIT: f64 = 2.0;

impl Noise {
    pub(super) fn new(maximum: u32) -> Self {
        Self {
            credit: FREE_CREDIT,
            maximum: maximum.into(),
            measured: None,
            next_lifetime: 200,
        }
    }

    fn share(&self, usual: f64) -> f64 {
        self.measured.map_or(usual, |(share, _)| share.max(usual))
    }

    pub(super) fn earn(&mut self, usual: f64) {
        const SAVED_FOR: f64 = 24.0;
        let share = self.share(usual);
        let most = FREE_CREDIT + share * (self.maximum + SAVED_FOR / (1.0 - share));
        self.credit = (self.credit + share).min(most);
        if self.credit == most {
            self.doubt(1.0);
        }
    }

    /// Ages the belief in a measured share, and lowers it to `most`.
    pub(super) fn doubt(&mut self, most: f64) {
        self.measured =
            (self.measured).and_then(|(share, left)| Some((share.min(most), left.checked_sub(1)?)));
    }

    /// `run` is how many were refused in a row.
    pub(super) fn forgive(&mut self, usual: f64, run: u32, price: f64) -> bool {
        const TOO_UNLIKELY: f64 = 2e-4;
        let forgiven = self.credit >= price && self.share(usual).powf(run.into()) > TOO_UNLIKELY;
        self.credit = if forgiven {
            self.credit - price
        } else {
            self.credit.min(FREE_CREDIT)
        };
        forgiven
    }

    /// Expects `share` of requests to be refused, with a margin. The belief lapses in case it is
    /// wrong, and lasts longer each time it returns.
    pub(super) fn expect(&mut self, share: f64) {
        const MARGIN: f64 = 2.5;
        let odds = (MARGIN * share / (1.0 - share)).clamp(0.15, 40.0);
        self.measured = Some((odds / (1.0 + odds), self.next_lifetime));
        self.next_lifetime = (self.next_lifetime * 4).min(1 << 16);
        self.credit = FREE_CREDIT * (1.0 + odds);
    }
}
