//! The host's side of an instance: one module for each interface that a guest imports.

pub(crate) mod calls;
pub(crate) mod chat;
pub(crate) mod diagnostics;
pub(crate) mod embeddings;
mod files;
pub(crate) mod http;
mod media;
pub(crate) mod rows;
mod turns;
mod wasi;

use std::sync::Arc;

use warpline_core::{CellResult, Failure};
use warpline_text::excerpt;
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::WasiCtx;

use crate::contract::{Guest, wit};
use crate::fetch;
use crate::grants::Granted;
use crate::instance::InstanceFactory;
use crate::limits::Limits;
use crate::memory::Account;
use crate::timekeeper::Timekeeper;

/// Bytes charged for each item that the host keeps for a guest, on top of the item's own length.
const ITEM_OVERHEAD: usize = 256;

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let mut linker = Linker::new(engine);
    wasi::add_to_linker(&mut linker)?;
    Guest::add_to_linker::<_, HasSelf<_>>(&mut linker, |state| state)?;
    Ok(linker)
}

/// What an instance is started for. A guest gets handles only to what its role holds.
pub(crate) enum Role {
    Plugin,
    Column(Arc<rows::Configured>),
    Generate(Arc<rows::Configured>, rows::Work),
}

pub(crate) struct State {
    pub(crate) memory: Account,
    pub(crate) timekeeper: Arc<Timekeeper>,
    pub(crate) log: diagnostics::Log,
    plugin: Arc<str>,
    limits: Limits,
    granted: Arc<Granted>,
    client: Arc<fetch::Client>,
    role: Role,
    calls: calls::InFlight,
    handles: ResourceTable,
    wasi: WasiCtx,
    ambient: wasi::Ambient,
}

/// What outlives an instance.
pub(crate) struct Remains {
    pub(crate) peak_memory: u64,
    pub(crate) results: Vec<Option<CellResult>>,
    pub(crate) last_taken: Option<usize>,
    pub(crate) calls: calls::InFlight,
}

impl State {
    pub(crate) fn new(factory: &InstanceFactory, role: Role, memory: Account) -> Self {
        let log = diagnostics::Log::new(
            factory.name.clone(),
            factory.limits.log(),
            factory.log.clone(),
        );
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(factory.limits.handles());
        let ambient = match &role {
            Role::Generate(_, work) => wasi::Ambient::of(work.cell(0)),
            _ => wasi::Ambient::before_any_row(),
        };
        Self {
            wasi: wasi::context(&factory.granted, &log),
            memory,
            timekeeper: Arc::default(),
            log,
            plugin: factory.name.clone(),
            limits: factory.limits,
            granted: factory.granted.clone(),
            client: factory.client.clone(),
            role,
            calls: calls::InFlight::default(),
            handles,
            ambient,
        }
    }

    pub(crate) fn into_remains(self) -> Remains {
        let (results, last_taken) = match self.role {
            Role::Generate(_, work) => work.into_results(),
            _ => (Vec::new(), None),
        };
        Remains {
            peak_memory: self.memory.peak(),
            results,
            last_taken,
            calls: self.calls,
        }
    }

    pub(crate) fn holds_handles(&self) -> bool {
        !self.handles.is_empty()
    }

    /// Refuses a model alias that the column has not declared.
    fn check_alias(&mut self, alias: &str) -> GuestResult<()> {
        let declared = &self.role.work()?.layout.description.model_aliases;
        if declared.iter().any(|known| known == alias) {
            return Ok(Ok(()));
        }
        let alias = excerpt(alias, 64);
        let message = format!("the column's description declares no model alias `{alias}`");
        Ok(Err(refusal("not_granted", message)))
    }

    /// Starts a request that the guest will fill in.
    fn draft<T: Send + 'static>(
        &mut self,
        request: T,
        bytes: usize,
    ) -> wasmtime::Result<Resource<Draft<T>>> {
        let bytes = bytes + ITEM_OVERHEAD;
        self.memory.take(bytes)?;
        Ok(self.handles.push(Draft { request, bytes })?)
    }

    /// Charges `bytes` more to a draft, and returns its request for the caller to add to.
    fn extend<T: 'static>(
        &mut self,
        draft: &Resource<Draft<T>>,
        bytes: usize,
    ) -> wasmtime::Result<&mut T> {
        let draft = self.handles.get_mut(draft)?;
        self.memory.take(bytes + ITEM_OVERHEAD)?;
        draft.bytes += bytes + ITEM_OVERHEAD;
        Ok(&mut draft.request)
    }

    fn discard<T: 'static>(&mut self, draft: Resource<Draft<T>>) -> wasmtime::Result<()> {
        self.memory.give_back(self.handles.delete(draft)?.bytes);
        Ok(())
    }
}

/// A request under construction, and what it counts for in the instance's memory.
#[allow(unreachable_pub)]
pub struct Draft<T> {
    request: T,
    bytes: usize,
}

/// A host call's result. The outer error ends the instance, and the inner one goes to the guest.
type GuestResult<T> = wasmtime::Result<Result<T, wit::rows::Failure>>;

impl wit::models::Host for State {}

fn invalid_request(cause: impl Into<String>) -> wit::rows::Failure {
    refusal("invalid_request", cause.into())
}

fn refusal(code: &str, message: String) -> wit::rows::Failure {
    wit::rows::Failure {
        code: code.into(),
        message,
        retryable: false,
    }
}

impl From<&Failure> for wit::rows::Failure {
    fn from(failure: &Failure) -> Self {
        Self {
            code: failure.reason.to_string(),
            message: failure.message.clone(),
            retryable: failure.recovery == warpline_core::Recovery::Retry,
        }
    }
}
