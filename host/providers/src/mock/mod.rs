//! A provider inside the process, on tokio's clock. It speaks OpenAI's protocol, so its replies are
//! read and classified like any other's.

mod answer;
mod instance;
mod limits;
mod reader;
mod script;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand_distr::StandardNormal;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use warpline_core::{Problem, Random, Reason, decode};
use xxhash_rust::xxh3;

use self::answer::Question;
use self::limits::{Meter, announce_delay};
use self::reader::Reader;
use self::script::{Mishap, RateHeaders, Replica, Rule, Script, WhenFull};
use crate::fault::{Fault, FaultKind};
use crate::http::RawReply;
use crate::protocol::Route;

/// The traffic that one mock model saw, from which a run's least possible time can be worked out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MockLedger {
    /// Requests that were accepted and answered, scripted faults included.
    pub served: u64,
    /// Requests that slots, a rate or an outage turned away.
    pub refused: u64,
    /// Requests whose connection broke, at a replica that was down or by a scripted fault.
    pub broken: u64,
    pub peak_in_flight: u32,
    /// The sum of the served requests' latencies.
    pub busy: Duration,
    pub slowest: Duration,
    /// Under `reading`: the tokens of the served requests' prompts, counting a prefix once however many
    /// share it, and the tokens that were read.
    pub distinct_tokens: u64,
    pub read_tokens: u64,
}

impl MockLedger {
    pub(crate) fn of(replicas: &[MockModel]) -> Self {
        replicas
            .first()
            .map(|replica| replica.books.lock().ledger)
            .unwrap_or_default()
    }
}

/// One provider's script, and the models that have been asked for.
pub(crate) struct MockScripts {
    script: Script,
    models: HashMap<String, Arc<[MockModel]>>,
}

/// One model's server, or one of its replicas.
pub(crate) struct MockModel {
    script: Arc<Script>,
    /// Its position and its own part of the script, if it is a replica.
    replica: Option<(usize, Replica)>,
    slots: Semaphore,
    reader: tokio::sync::Mutex<Reader>,
    state: Mutex<State>,
    books: Arc<Mutex<Books>>,
}

/// What a model's replicas count together.
#[derive(Default)]
struct Books {
    ledger: MockLedger,
    in_flight: u32,
    blocks_served: HashSet<u64>,
}

/// A request whose prompt the mock has read, or that it has refused.
pub(crate) struct Read<'a> {
    reply: RawReply,
    work: Option<Work<'a>>,
}

struct Work<'a> {
    in_flight: InFlight<'a>,
    _slot: Option<SemaphorePermit<'a>>,
    prompt: String,
    read_tokens: u64,
    latency: Duration,
}

#[derive(Default)]
struct State {
    in_flight: u32,
    has_lost_cache: bool,
    accepted: u64,
    first_request: Option<Instant>,
    requests: Option<Meter>,
    tokens: Option<Meter>,
    /// How often each request has been accepted. Kept only if a rule needs it.
    times_sent: HashMap<u128, u64>,
}

impl MockScripts {
    pub(crate) fn new(script: Option<&Value>) -> Result<Self, Problem> {
        let script: Script = script.map(decode).transpose()?.unwrap_or_default();
        if let Some((name, _)) = script
            .models
            .iter()
            .find(|(_, inner)| !inner.models.is_empty())
        {
            let problem =
                Problem::new("a model's script cannot have `models`").fix("move them up a level");
            return Err(problem.at("models").at(name.as_str()).at("models"));
        }
        Ok(Self {
            script,
            models: HashMap::new(),
        })
    }

    pub(crate) fn model(&mut self, name: &str) -> Arc<[MockModel]> {
        let script = self.script.models.get(name).unwrap_or(&self.script);
        let servers = || {
            let (script, books) = (Arc::new(script.clone()), Arc::default());
            let replicas = script.replicas.iter().cloned().enumerate().map(Some);
            let replicas = replicas.chain(script.replicas.is_empty().then_some(None));
            replicas
                .map(|replica| MockModel::new(script.clone(), replica, Arc::clone(&books)))
                .collect()
        };
        self.models
            .entry(name.to_owned())
            .or_insert_with(servers)
            .clone()
    }
}

impl Read<'_> {
    pub(crate) fn is_streamed(&self) -> bool {
        self.work
            .as_ref()
            .is_some_and(|work| work.in_flight.0.script.streams)
    }

    pub(crate) async fn answer(self) -> Result<RawReply, Fault> {
        let Some(work) = self.work else {
            tokio::task::yield_now().await;
            return Ok(self.reply);
        };
        let mock = work.in_flight.0;
        match work.latency.div_f64(mock.speed()) {
            Duration::ZERO => tokio::task::yield_now().await,
            time => tokio::time::sleep(time).await,
        }
        mock.check_is_up()?;
        let Books {
            ledger,
            blocks_served,
            ..
        } = &mut *mock.books.lock();
        ledger.served += 1;
        ledger.busy += work.latency;
        ledger.slowest = ledger.slowest.max(work.latency);
        if mock.script.reading.is_some() {
            ledger.distinct_tokens +=
                reader::new_tokens(&work.prompt, blocks_served).round() as u64;
            ledger.read_tokens += work.read_tokens;
        }
        Ok(self.reply)
    }
}

impl MockModel {
    fn new(
        script: Arc<Script>,
        replica: Option<(usize, Replica)>,
        books: Arc<Mutex<Books>>,
    ) -> Self {
        let state = State {
            requests: script
                .requests_per_second
                .map(|rate| Meter::new("requests", rate)),
            tokens: script
                .tokens_per_second
                .map(|rate| Meter::new("tokens", rate)),
            ..State::default()
        };
        let slots = script
            .slots
            .map_or(usize::MAX, |slots| slots.get() as usize)
            .min(Semaphore::MAX_PERMITS);
        Self {
            slots: Semaphore::new(slots),
            reader: Default::default(),
            state: Mutex::new(state),
            script,
            replica,
            books,
        }
    }

    pub(crate) fn name(&self) -> Option<Arc<str>> {
        (self.replica.as_ref()).map(|(position, _)| format!("mock:{}", position + 1).into())
    }

    pub(crate) async fn read(&self, route: Route, body: &[u8]) -> Result<Read<'_>, Fault> {
        let hash = xxh3::xxh3_128(body);
        let mut random = Random::new(hash);
        let latency = self.latency(&mut random);
        let question = Question::read(route, body);
        let mut usual = question.answer(&mut random);
        let mut headers = HeaderMap::new();
        self.check_is_up()?;
        let tokens = usual["usage"]["total_tokens"].as_f64().unwrap_or_default();
        if let Err(status) = self.admit(tokens, &mut headers) {
            self.books.lock().ledger.refused += 1;
            let body = error_body("the mock is at its scripted limit");
            return Ok(Read {
                reply: RawReply {
                    status,
                    headers,
                    body,
                },
                work: None,
            });
        }
        let in_flight = InFlight(self);
        let rule = self.rule(&question, hash);
        let slot = self.slots.acquire().await;
        match rule.and_then(|rule| rule.fault) {
            Some(Mishap::Hang) => std::future::pending().await,
            Some(Mishap::Reset) => return Err(self.break_connection()),
            _ => {}
        }
        let mut read_tokens = usual["usage"]["prompt_tokens"].as_u64().unwrap_or_default();
        if let Some(reading) = self.script.reading {
            let arrived = Instant::now();
            let mut reader = self.reader.lock().await;
            if std::mem::take(&mut self.state.lock().has_lost_cache) {
                *reader = Reader::default();
            }
            let cached = reader
                .read(&question.prompt, reading, self.speed(), arrived)
                .await;
            read_tokens = read_tokens.saturating_sub(cached);
            if reading.reports != Some(false) {
                usual["usage"]["prompt_tokens_details"] = json!({"cached_tokens": cached});
            }
        }
        let reply = match rule {
            Some(rule) => scripted(rule, usual, headers),
            None => RawReply {
                status: StatusCode::OK,
                headers,
                body: usual.to_string().into(),
            },
        };
        let work = Work {
            in_flight,
            _slot: slot.ok(),
            prompt: question.prompt,
            read_tokens,
            latency,
        };
        Ok(Read {
            reply,
            work: Some(work),
        })
    }

    fn speed(&self) -> f64 {
        (self.replica.as_ref().and_then(|(_, replica)| replica.speed)).map_or(1.0, |speed| speed.0)
    }

    fn check_is_up(&self) -> Result<(), Fault> {
        let Some((from, to)) = self.replica.as_ref().and_then(|(_, replica)| replica.down) else {
            return Ok(());
        };
        let mut state = self.state.lock();
        let age = state
            .first_request
            .get_or_insert_with(Instant::now)
            .elapsed();
        let is_down = (from.duration()..to.duration()).contains(&age);
        state.has_lost_cache |= is_down;
        drop(state);
        if is_down {
            Err(self.break_connection())
        } else {
            Ok(())
        }
    }

    fn break_connection(&self) -> Fault {
        self.books.lock().ledger.broken += 1;
        Fault::new(
            FaultKind::Transient(Reason::Connection),
            "the connection to the mock broke",
        )
    }

    /// Draws a latency from a log-normal distribution with the scripted mean.
    fn latency(&self, random: &mut Random) -> Duration {
        const MOST_TIMES_THE_MEAN: f64 = 1e4;
        let spread = self.script.spread.0;
        let factor =
            (spread * random.sample::<f64, _>(StandardNormal) - spread * spread / 2.0).exp();
        self.script
            .latency
            .duration()
            .mul_f64(factor.min(MOST_TIMES_THE_MEAN))
    }

    /// Counts the request as in flight, or gives the status that refuses it.
    fn admit(&self, tokens: f64, headers: &mut HeaderMap) -> Result<(), StatusCode> {
        let (script, state, now) = (&self.script, &mut *self.state.lock(), Instant::now());
        let age = now - *state.first_request.get_or_insert(now);
        if let Some(outage) = script
            .outages
            .iter()
            .find(|outage| (outage.from.duration()..outage.to.duration()).contains(&age))
        {
            if outage.retry_after != Some(false) {
                announce_delay(outage.to.duration() - age, RateHeaders::Openai, headers);
            }
            return Err(outage
                .status
                .map_or(StatusCode::TOO_MANY_REQUESTS, |status| status.0));
        }
        match script.when_full {
            _ if script
                .slots
                .is_none_or(|slots| state.in_flight < slots.get()) => {}
            WhenFull::Refuse => return Err(StatusCode::TOO_MANY_REQUESTS),
            WhenFull::Unavailable => return Err(StatusCode::SERVICE_UNAVAILABLE),
            WhenFull::Queue => {}
        }
        let mut meters = [
            state.requests.as_mut().zip(Some(1.0)),
            state.tokens.as_mut().zip(Some(tokens)),
        ];
        let delay = meters
            .iter_mut()
            .flatten()
            .map(|(meter, cost)| meter.shortfall(*cost, now))
            .max()
            .unwrap_or_default();
        for (meter, cost) in meters.into_iter().flatten() {
            meter.take(if delay.is_zero() { cost } else { 0.0 });
            meter.announce(script.rate_headers, headers);
        }
        if !delay.is_zero() {
            announce_delay(delay, script.rate_headers, headers);
            return Err(StatusCode::TOO_MANY_REQUESTS);
        }
        state.accepted += 1;
        state.in_flight += 1;
        let books = &mut *self.books.lock();
        books.in_flight += 1;
        books.ledger.peak_in_flight = books.ledger.peak_in_flight.max(books.in_flight);
        Ok(())
    }

    /// The first rule that applies. A `share` is drawn from the request and how often it was sent.
    fn rule(&self, question: &Question, hash: u128) -> Option<&Rule> {
        let rules = &self.script.replies;
        let mut state = self.state.lock();
        let mut earlier = 0;
        if rules
            .iter()
            .any(|rule| rule.times.is_some() || rule.share.is_some())
        {
            let times_sent = state.times_sent.entry(hash).or_default();
            earlier = std::mem::replace(times_sent, *times_sent + 1);
        }
        let mut chance = Random::new(xxh3::xxh3_128_with_seed(&hash.to_le_bytes(), earlier));
        rules.iter().find(|rule| {
            state.accepted > rule.after
                && rule.times.is_none_or(|times| earlier < times)
                && question.prompt.contains(&rule.prompt_contains)
                && rule.share.is_none_or(|share| chance.random_bool(share.0))
        })
    }
}

/// Frees the request's place however it ends, as a server does when its client hangs up.
struct InFlight<'a>(&'a MockModel);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.books.lock().in_flight -= 1;
    }
}

fn scripted(rule: &Rule, mut usual: Value, mut headers: HeaderMap) -> RawReply {
    headers.extend(rule.headers.0.clone());
    let status = rule.status.map_or(StatusCode::OK, |status| status.0);
    if let Some(choice) = usual.pointer_mut("/choices/0") {
        if let Some(content) = &rule.content {
            choice["message"] = json!({"content": content});
        }
        match rule.fault {
            Some(Mishap::Truncated) => choice["finish_reason"] = "length".into(),
            Some(Mishap::Empty) => choice["message"] = json!({"content": null}),
            _ => {}
        }
    }
    let body = match &rule.body {
        Some(Value::String(text)) => text.clone().into(),
        Some(json) => json.to_string().into(),
        None if status.is_success() => usual.to_string().into(),
        None => error_body("a scripted fault of the mock"),
    };
    RawReply {
        status,
        headers,
        body,
    }
}

fn error_body(message: &str) -> Vec<u8> {
    json!({"error": {"message": message}}).to_string().into()
}
