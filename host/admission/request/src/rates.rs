//! Rates that are known: those that the user states, and those that headers announce.

use std::array;
use std::time::Duration;

use tokio::time::Instant;

use crate::bucket::Bucket;
use crate::{Allowance, Endpoint, RateReport, RequestOutcome, TokenEstimate};

const MINUTE: f64 = 60.0;
const VOLLEY: Duration = Duration::from_millis(20);

/// A value for each meter: requests, tokens, input tokens and output tokens, as in [`RateReport`].
type ByMeter<T> = [T; 4];

pub(crate) struct Rates {
    stated_requests: Option<Bucket>,
    stated_tokens: Option<Bucket>,
    announced: ByMeter<Option<Mirror>>,
    spent: ByMeter<f64>,
    usual_output: Option<f64>,
    latest: Option<Charge>,
    charges: u64,
    /// The number of the last charge that the mirrors reflect. Headers up to it are out of date.
    reported: u64,
    /// How many bursts since the last success ran out of allowance, though the mirrors had room.
    surprises: u32,
    /// The share of the announced rates that is used. Surprises lower it, and successes restore it.
    trust: f64,
}

/// What one request took from the rates.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    number: u64,
    at: Instant,
    costs: ByMeter<f64>,
    spent: ByMeter<f64>,
    /// The start of its volley, and `spent` before that. A volley is the requests sent within `VOLLEY`
    /// of its first, which may reach the provider in any order.
    volley: (Instant, ByMeter<f64>),
}

/// A local copy of one of the provider's token buckets, kept in step by its rate-limit headers.
#[derive(Clone, Copy)]
struct Mirror {
    bucket: Bucket,
    fullest: f64,
    longest_reset: f64,
    /// Whether a reset time has shown that the limit's window is shorter than a minute.
    is_brief: bool,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            stated_requests: None,
            stated_tokens: None,
            announced: [None; 4],
            spent: [0.0; 4],
            usual_output: None,
            latest: None,
            charges: 0,
            reported: 0,
            surprises: 0,
            trust: 1.0,
        }
    }
}

impl Rates {
    /// The rates that the user has stated for an endpoint, if there are any.
    pub(crate) fn stated(endpoint: &Endpoint, now: Instant) -> Option<Self> {
        // Providers enforce a per-minute limit by the second, so these buckets allow only short bursts.
        let per_second = |per_minute: u64| per_minute as f64 / MINUTE;
        let tokens = |per_second| Bucket {
            per_second,
            capacity: per_second,
            level: per_second,
            as_of: now,
        };
        (endpoint.requests_per_minute.or(endpoint.tokens_per_minute)).map(|_| Self {
            stated_requests: (endpoint.requests_per_minute)
                .map(|limit| Bucket::even(per_second(limit), now)),
            stated_tokens: endpoint.tokens_per_minute.map(per_second).map(tokens),
            ..Self::default()
        })
    }

    fn costs(&self, tokens: TokenEstimate) -> ByMeter<f64> {
        let input = tokens.input as f64;
        let most = tokens.max_output.map(f64::from);
        let output = self
            .usual_output
            .or(most)
            .unwrap_or(0.0)
            .min(most.unwrap_or(f64::MAX));
        // OpenAI and Azure charge `max_tokens` up front, whatever the reply's length.
        [1.0, input + most.unwrap_or(output), input, output]
    }

    /// When every known rate has room for a request of this size. `None` if no rate is known.
    pub(crate) fn ready_at(&self, tokens: TokenEstimate) -> Option<Instant> {
        let costs @ [request, _, input, output] = self.costs(tokens);
        let stated = [
            self.stated_requests.map(|bucket| bucket.ready_at(request)),
            self.stated_tokens
                .map(|bucket| bucket.ready_at(input + output)),
        ];
        let announced = (self.announced.iter().zip(costs))
            .filter_map(|(mirror, cost)| Some(mirror.as_ref()?.ready_at(cost)));
        stated.into_iter().flatten().chain(announced).max()
    }

    pub(crate) fn charge(&mut self, tokens: TokenEstimate, now: Instant) -> Charge {
        let costs @ [request, _, input, output] = self.costs(tokens);
        if let Some(bucket) = &mut self.stated_requests {
            bucket.take(request, now);
        }
        if let Some(bucket) = &mut self.stated_tokens {
            bucket.take(input + output, now);
        }
        for (mirror, cost) in self.announced.iter_mut().zip(costs) {
            if let Some(mirror) = mirror {
                mirror.bucket.take(cost, now);
            }
        }
        let volley = self
            .latest
            .map(|latest| latest.volley)
            .filter(|(start, _)| now - *start < VOLLEY)
            .unwrap_or((now, self.spent));
        self.spent = array::from_fn(|meter| self.spent[meter] + costs[meter]);
        self.charges += 1;
        *self.latest.insert(Charge {
            number: self.charges,
            at: now,
            costs,
            spent: self.spent,
            volley,
        })
    }

    /// Corrects the stated token bucket by what the request used. Without a count, the estimate stays.
    pub(crate) fn settle(&mut self, charge: &Charge, outcome: RequestOutcome, now: Instant) {
        const NEWEST_WEIGHT: f64 = 0.1;
        let used = match outcome.usage() {
            Some(usage) => {
                let output = usage.output_tokens as f64;
                let usual = self.usual_output.get_or_insert(output);
                *usual += (output - *usual) * NEWEST_WEIGHT;
                usage.input_tokens as f64 + output
            }
            None if outcome.is_refusal() => 0.0,
            None => return,
        };
        let [_, _, input, output] = charge.costs;
        if let Some(bucket) = &mut self.stated_tokens {
            bucket.take(used - (input + output), now);
        }
    }

    /// The min and max level of a bucket now, given its state `then`, when `charge` arrived.
    ///
    /// After a slow reply that state is old: the bucket has refilled, and later requests drew on it.
    fn level_now(&self, meter: usize, then: &Bucket, charge: &Charge, now: Instant) -> (f64, f64) {
        let latest = self.latest.as_ref().unwrap_or(charge);
        let refill = |since: Instant| then.per_second * (now - since).as_secs_f64();
        let projected = then.level + refill(charge.at) - (self.spent[meter] - charge.spent[meter]);
        let unless_it_overflowed = then.capacity - latest.costs[meter] + refill(latest.at);
        let most = projected.min(unless_it_overflowed).min(then.capacity);
        let overtaken = charge.spent[meter] - charge.costs[meter] - charge.volley.1[meter];
        (most.min(projected - overtaken), most)
    }

    /// Updates the mirrors from a reply's headers. Returns whether the headers explain a refusal.
    pub(crate) fn follow(
        &mut self,
        charge: &Charge,
        report: &RateReport,
        refused: bool,
        now: Instant,
    ) -> bool {
        const MOST_SURPRISES: u32 = 3;
        const ESTIMATE_MARGIN: f64 = 1.5;
        let news = charge.number > self.reported;
        let allowances = [
            report.requests,
            report.tokens,
            report.input_tokens,
            report.output_tokens,
        ];
        let mut exhausted = false;
        for (meter, allowance) in allowances.into_iter().enumerate() {
            let Some(allowance) = allowance.filter(|allowance| allowance.limit > 0) else {
                continue;
            };
            let cost = charge.costs[meter];
            let known = self.announced[meter];
            let mut mirror = Mirror::new(allowance, known, cost, refused, now);
            mirror.bucket.per_second *= self.trust;
            let (least, most) = self.level_now(meter, &mirror.bucket, charge, now);
            mirror.bucket.level = match known.map(|known| known.bucket.level_at(now)) {
                // Floor at 0: requests sent after a refused one are being refused too, and cost nothing.
                _ if refused => most.max(0.0),
                Some(own) if news => own.max(least).min(most),
                Some(own) => own,
                None => least,
            };
            self.announced[meter] = Some(mirror);
            exhausted |= (allowance.remaining as f64) < (cost * ESTIMATE_MARGIN).max(1.0);
        }
        if !refused {
            self.reported = self.reported.max(charge.number);
            self.trust = (self.trust + 0.003).min(1.0);
            if news {
                self.surprises = 0;
            }
            return false;
        }
        self.reported = self.charges;
        if news && exhausted {
            self.surprises = self.surprises.saturating_add(1);
            self.trust = (self.trust * 0.95).max(0.85);
        }
        // Repeated surprises mean a window and not a bucket, so those refusals go to the policy.
        exhausted && self.surprises <= MOST_SURPRISES
    }
}

impl Mirror {
    fn new(
        allowance: Allowance,
        known: Option<Self>,
        cost: f64,
        refused: bool,
        as_of: Instant,
    ) -> Self {
        let (limit, remaining) = (allowance.limit as f64, allowance.remaining as f64);
        let fullest = (known.map_or(0.0, |known| known.fullest))
            .max(remaining + cost)
            .min(limit);
        let mut longest_reset = known.map_or(0.0, |known| known.longest_reset);
        let mut is_brief = known.is_some_and(|known| known.is_brief);
        let mut per_second = limit / MINUTE;
        let mut capacity = limit;
        if let Some(reset) = allowance.reset.map(|reset| reset.as_secs_f64()) {
            // The reset time reveals a limit that is for a day or a second instead of a minute.
            if reset > MINUTE {
                per_second = per_second.min((limit - remaining).max(1.0) / reset);
            } else if reset > 0.0 {
                // Min usage to assume: `remaining` is rounded down, but an accepted request took 1.
                let least = f64::from(!refused || allowance.limit == 1);
                let missing = (fullest - remaining - cost.max(1.0)).max(least);
                is_brief |= missing / reset > per_second * 1.2;
                longest_reset = longest_reset.max(reset);
                // The refill rate. A window frees everything at once, so use its whole length.
                let refill = if is_brief {
                    fullest / longest_reset
                } else {
                    missing / reset
                };
                per_second = per_second.max(refill);
            }
            capacity = limit.min(fullest.max(remaining + per_second * reset));
        }
        // A 1% margin for jitter, which is the only margin where the bucket holds a single request.
        per_second *= 0.99;
        let capacity = capacity.max(Bucket::least_capacity(per_second));
        Self {
            bucket: Bucket {
                per_second,
                capacity,
                level: remaining,
                as_of,
            },
            fullest,
            longest_reset,
            is_brief,
        }
    }

    /// When the bucket holds `cost` plus a reserve, since requests arrive less evenly than they leave.
    fn ready_at(&self, cost: f64) -> Instant {
        const RESERVE_SECONDS: f64 = 0.05;
        self.bucket
            .ready_at(cost + cost.max(self.bucket.per_second * RESERVE_SECONDS))
    }
}
