//! One fresh instance, from its start to its end, under its plugin's limits.

use std::sync::Arc;
use std::{panic, thread};

use warpline_core::{Failure, Reason};
use wasmtime::component::Instance;
use wasmtime::{Store, UpdateDeadline};

use crate::contract::{Guest, Linked};
use crate::fetch::Client;
use crate::grants::Granted;
use crate::halt::Halt;
use crate::imports::diagnostics::RunLog;
use crate::imports::{Remains, Role, State};
use crate::limits::Limits;
use crate::memory::{Budget, Footprint};

/// What a plugin's instances are made from. A column that is set up has its own, with another `linked`.
#[derive(Clone)]
pub(crate) struct InstanceFactory {
    /// The name in messages: the column type, or the plugin's file until it has described itself.
    pub(crate) name: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) budget: Arc<Budget>,
    pub(crate) granted: Arc<Granted>,
    pub(crate) client: Arc<Client>,
    pub(crate) log: Arc<RunLog>,
    pub(crate) linked: Linked,
}

impl InstanceFactory {
    pub(crate) fn new(
        name: &str,
        linked: Linked,
        limits: Limits,
        granted: Granted,
        budget: Arc<Budget>,
    ) -> Self {
        Self {
            name: name.into(),
            limits,
            budget,
            granted: granted.into(),
            client: Arc::default(),
            log: RunLog::new(limits.run_log()).into(),
            linked,
        }
    }

    /// Makes `call` on a fresh instance, once the memory budget has room for it.
    pub(crate) async fn run<T>(
        &self,
        role: Role,
        footprint: &Footprint,
        call: impl AsyncFnOnce(&mut Store<State>, Guest, Instance) -> wasmtime::Result<T>,
    ) -> (Result<T, Halt>, Remains) {
        let expected = footprint.expected().min(self.limits.memory());
        let memory = self.budget.open(expected, self.limits.memory()).await;
        let mut store = self.store(State::new(self, role, memory));
        let timekeeper = store.data().timekeeper.clone();
        let life = async {
            let instance = self.linked.component.instantiate_async(&mut store).await?;
            let guest = self.linked.guest.load(&mut store, &instance)?;
            call(&mut store, guest, instance).await
        };
        let ended = timekeeper.watch(&self.limits, life).await;
        let state = store.into_data();
        let ended = ended.map_err(|error| Halt::from_error(error, state.log.last_words()));
        match ended {
            Ok(_) => footprint.finished_at(state.memory.peak()),
            Err(Halt::Crowded { wanted }) => footprint.refused_at(wanted),
            Err(_) => {}
        }
        (ended, state.into_remains())
    }

    /// [`Self::run`] for callers that block. It also gives the most memory that the instance took.
    pub(crate) fn ask<T: Send>(
        &self,
        role: Role,
        when: &str,
        call: impl AsyncFnOnce(&mut Store<State>, Guest, Instance) -> wasmtime::Result<T> + Send,
    ) -> Result<(T, u64), Failure> {
        // A thread of its own, since the caller's may already be driving a runtime.
        let on_own_thread = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_time()
                .build()?;
            let ran = runtime.block_on(self.run(role, &Footprint::default(), call));
            runtime.shutdown_background();
            std::io::Result::Ok(ran)
        };
        let ran = thread::scope(|scope| {
            let thread = thread::Builder::new().spawn_scoped(scope, on_own_thread)?;
            thread
                .join()
                .unwrap_or_else(|cause| panic::resume_unwind(cause))
        });
        let (ended, remains) = ran.map_err(|error| {
            Failure::new(
                Reason::Internal,
                format!("cannot start a thread for a plugin: {error}"),
            )
        })?;
        ended
            .map(|answer| (answer, remains.peak_memory))
            .map_err(|halt| halt.into_failure(&self.name, &self.limits, format_args!("{when}")))
    }

    fn store(&self, state: State) -> Store<State> {
        let mut store = Store::new(self.linked.component.engine(), state);
        store.limiter(|state| &mut state.memory);
        store.set_hostcall_fuel(self.limits.output());
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            let timekeeper = store.data().timekeeper.clone();
            let turn = async move { timekeeper.excuse(tokio::task::yield_now()).await };
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(turn)))
        });
        store
    }
}
