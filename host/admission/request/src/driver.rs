//! Runs one endpoint's state machine on tokio's clock.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;
use warpline_telemetry::{EndpointId, Telemetry};

use crate::endpoint::{Effect, EndpointState};
use crate::{Endpoint, EndpointPressure, RequestAdmissionLease, RequestDenial};

type LeaseSender = oneshot::Sender<Result<RequestAdmissionLease, RequestDenial>>;
pub(crate) type Machine = EndpointState<LeaseSender>;

pub(crate) struct Driver {
    pub endpoint: Endpoint,
    pub telemetry: Telemetry,
    pub telemetry_id: EndpointId,
    /// The lock on sending a retry's probe, so that only one failed request at a time sends one.
    pub probing: tokio::sync::Mutex<()>,
    pressure_changed: watch::Sender<()>,
    state: Mutex<State>,
}

struct State {
    machine: Machine,
    /// When the earliest timer that is running fires.
    alarm: Option<Instant>,
    /// The last tokio runtime seen, for spawning timers: a lease may be dropped outside any runtime.
    runtime: Option<Handle>,
}

impl Driver {
    pub(crate) fn new(
        endpoint: &Endpoint,
        machine: Machine,
        telemetry: &Telemetry,
        pressure_changed: watch::Sender<()>,
    ) -> Arc<Self> {
        let driver = Arc::new(Self {
            endpoint: endpoint.clone(),
            telemetry: telemetry.clone(),
            telemetry_id: telemetry.endpoint(&endpoint.key),
            probing: tokio::sync::Mutex::default(),
            pressure_changed,
            state: Mutex::new(State {
                machine,
                alarm: None,
                runtime: None,
            }),
        });
        driver.operate(Machine::advance);
        driver
    }

    pub(crate) fn inspect<T>(&self, read: impl FnOnce(&Machine) -> T) -> T {
        read(&self.state.lock().machine)
    }

    /// Runs `operation` under the lock, and its effects outside it.
    pub(crate) fn operate<T>(
        self: &Arc<Self>,
        operation: impl FnOnce(&mut Machine, Instant) -> T,
    ) -> T {
        const USUAL_EFFECTS: usize = 8;
        let mut state = self.state.lock();
        let now = Instant::now();
        let before = state.machine.pressure();
        state.machine.effects.reserve(USUAL_EFFECTS);
        let result = operation(&mut state.machine, now);
        let after = state.machine.pressure();
        let effects = std::mem::take(&mut state.machine.effects);
        let wake = state
            .machine
            .next_wake(now)
            .filter(|wake| state.alarm.is_none_or(|alarm| *wake < alarm));
        if let Ok(runtime) = Handle::try_current() {
            state.runtime = Some(runtime);
        }
        let timer = wake.and_then(|at| Some((at, state.runtime.clone()?)));
        if let Some((at, _)) = timer {
            state.alarm = Some(at);
        }
        drop(state);

        if let Some((at, runtime)) = timer {
            runtime.spawn(
                Alarm {
                    driver: self.clone(),
                    at,
                }
                .ring(),
            );
        }
        let news = |it: EndpointPressure| {
            (
                it.limit,
                it.blocked_until,
                it.order_matters,
                it.wants_lookahead,
            )
        };
        if news(before) != news(after) {
            self.pressure_changed.send_replace(());
        }
        for effect in effects {
            self.apply(effect);
        }
        result
    }

    fn apply(self: &Arc<Self>, effect: Effect<LeaseSender>) {
        match effect {
            Effect::Event(event) => {
                let draft = self
                    .telemetry
                    .request(event.kind, self.telemetry_id, event.domain);
                let draft = draft
                    .attempt(event.attempt)
                    .replica(event.replica)
                    .snapshot(event.snapshot);
                match event.reason {
                    Some(reason) => draft.reason(reason).emit(),
                    None => draft.emit(),
                }
            }
            // A lease whose waiter has just gone is dropped here, which gives it back.
            Effect::Answer(waiter, answer) => {
                drop(
                    waiter
                        .send(answer.map(|grant| RequestAdmissionLease::new(self.clone(), *grant))),
                );
            }
        }
    }
}

/// A timer that advances the machine. Dropping it unfired lets the next operation start another.
struct Alarm {
    driver: Arc<Driver>,
    at: Instant,
}

impl Alarm {
    async fn ring(self) {
        tokio::time::sleep_until(self.at).await;
        let driver = self.driver.clone();
        drop(self);
        driver.operate(Machine::advance);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        self.driver
            .state
            .lock()
            .alarm
            .take_if(|alarm| *alarm == self.at);
    }
}
