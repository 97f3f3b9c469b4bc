//! From a component's bytes to machine code, reusing each part that was compiled before.

mod cache;
mod compiler;

use std::sync::Arc;

use warpline_core::Problem;
use warpline_registry::Digest;
use warpline_text::excerpt;
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Module};
use xxhash_rust::xxh3::xxh3_64;

use self::cache::Cache;
use self::compiler::Fault;
pub use self::compiler::confine_compiling;
use crate::imports::State;
use crate::limits::Limits;
use crate::parts::{self, Parts, StateType};
use crate::runtime::Runtime;

/// Compiling this much code takes long enough to mention.
const LARGE_CODE_BYTES: usize = 2 << 20;

pub(crate) struct Compiled {
    pub(crate) runtime: Arc<Runtime>,
    /// The shell, where there are `parts`.
    pub(crate) component: Component,
    pub(crate) parts: Option<CompiledParts>,
}

pub(crate) struct CompiledParts {
    pub(crate) state_type: StateType,
    pub(crate) resets: usize,
    state: Module,
    /// Each as it starts from `state`, and as it starts from a captured one.
    code: Vec<[Module; 2]>,
}

/// A module or a component, with its key in the cache.
struct Unit<'a> {
    key: String,
    wasm: &'a [u8],
    is_code: bool,
}

#[derive(Clone)]
enum Artifact {
    Module(Module),
    Component(Component),
}

impl Compiled {
    /// `digest` is that of `wasm`. A problem's cause completes a sentence about the file.
    pub(crate) fn new(wasm: &[u8], digest: &Digest, limits: &Limits) -> Result<Self, Problem> {
        let runtime = Runtime::with_stack(limits.stack()).map_err(|error| {
            Problem::new(format!("cannot run, as Wasmtime did not start: {error:#}"))
        })?;
        // The whole component shows best what is wrong with an invalid one.
        let compiled = match Self::in_parts(&runtime, wasm, digest, limits) {
            Ok(Some(compiled)) => Ok(compiled),
            Ok(None) => Self::whole(runtime, wasm, digest, limits),
            Err(Fault::Invalid(cause)) => {
                tracing::debug!("the plugin does not compile in parts: {cause}");
                Self::whole(runtime, wasm, digest, limits)
            }
            Err(fault) => Err(fault),
        };
        compiled.map_err(|fault| match fault {
            Fault::Invalid(cause) => {
                Problem::new(format!("does not compile: {}", excerpt(&cause, 400))).fix(
                    "build it again; if it needs a newer WebAssembly feature, upgrade warpline",
                )
            }
            Fault::Breach(limit) => {
                Problem::new(format!("passed its limit `{limit}` while it was compiled"))
                    .fix("if you trust it, raise that under the plugin's `limits`")
            }
            Fault::Lost(cause) => Problem::new(format!(
                "was not compiled, as the compiler's process failed ({cause})"
            ))
            .fix("check that the machine has memory to spare, and try again"),
        })
    }

    /// What the component is linked with: the host, its code, and its own state or a `captured` one.
    pub(crate) fn linker(&self, captured: Option<&Module>) -> wasmtime::Result<Linker<State>> {
        let mut linker = self.runtime.linker.clone();
        if let Some(CompiledParts { state, code, .. }) = &self.parts {
            let mut root = linker.root();
            root.module(parts::STATE_IMPORT, captured.unwrap_or(state))?;
            for (index, forms) in code.iter().enumerate() {
                root.module(
                    &parts::code_import(index),
                    &forms[usize::from(captured.is_some())],
                )?;
            }
        }
        Ok(linker)
    }

    fn whole(
        runtime: Arc<Runtime>,
        wasm: &[u8],
        digest: &Digest,
        limits: &Limits,
    ) -> Result<Self, Fault> {
        let unit = Unit {
            key: digest.to_string(),
            wasm,
            is_code: true,
        };
        match artifacts(&runtime, &[unit], limits)?.pop() {
            Some(Artifact::Component(component)) => Ok(Self {
                runtime,
                component,
                parts: None,
            }),
            _ => Err(Fault::Invalid("it is no component".into())),
        }
    }

    fn in_parts(
        runtime: &Arc<Runtime>,
        wasm: &[u8],
        digest: &Digest,
        limits: &Limits,
    ) -> Result<Option<Self>, Fault> {
        let Some(parts) = Parts::of(wasm) else {
            return Ok(None);
        };
        let (shell, state) = (parts.shell(), parts.state.module());
        // Plugins share code, so its key must be one that none can forge. A state is one plugin's own.
        let shared = |wasm| Unit {
            key: Digest::of(wasm).to_string(),
            wasm,
            is_code: true,
        };
        let key = format!("{digest}-{:016x}", xxh3_64(&state));
        let mut units = vec![
            shared(&shell),
            Unit {
                key,
                wasm: &state,
                is_code: false,
            },
        ];
        for code in &parts.code {
            units.extend(
                [&code.module]
                    .into_iter()
                    .chain(&code.uninitialising)
                    .map(|wasm| shared(wasm)),
            );
        }

        let artifacts = artifacts(runtime, &units, limits)?;
        Ok(Self::from_parts(runtime, &parts, artifacts.into_iter()))
    }

    /// `artifacts` are the shell, the state, and then each form of each module of code.
    fn from_parts(
        runtime: &Arc<Runtime>,
        parts: &Parts<'_>,
        mut artifacts: impl Iterator<Item = Artifact>,
    ) -> Option<Self> {
        let Artifact::Component(component) = artifacts.next()? else {
            return None;
        };
        let mut module = || match artifacts.next()? {
            Artifact::Module(module) => Some(module),
            Artifact::Component(_) => None,
        };
        let state = module()?;
        let code = parts.code.iter().map(|code| {
            let first = module()?;
            let resumed =
                (code.uninitialising.as_ref()).map_or(Some(first.clone()), |_| module())?;
            Some([first, resumed])
        });
        let parts = Some(CompiledParts {
            code: code.collect::<Option<_>>()?,
            state,
            state_type: parts.state.of_type.clone(),
            resets: parts.count_of_resets(),
        });
        Some(Self {
            runtime: runtime.clone(),
            component,
            parts,
        })
    }
}

/// Each unit from the cache, or else from the compiler.
fn artifacts(
    runtime: &Runtime,
    units: &[Unit<'_>],
    limits: &Limits,
) -> Result<Vec<Artifact>, Fault> {
    let (engine, cache) = (runtime.engine(), Cache::of_user(runtime.engine()));
    let mut found = Vec::from_iter(units.iter().map(|unit| unit.load(engine, cache.as_ref()?)));
    let missing = Vec::from_iter(
        units
            .iter()
            .zip(&mut found)
            .filter(|(_, found)| found.is_none()),
    );
    if missing
        .iter()
        .any(|(unit, _)| unit.is_code && unit.wasm.len() > LARGE_CODE_BYTES)
    {
        tracing::info!(
            "compiling a large plugin or its interpreter; later runs find that in the cache"
        );
    }
    if !missing.is_empty() {
        let sources = Vec::from_iter(missing.iter().map(|(unit, _)| unit.wasm));
        for ((unit, found), compiled) in missing
            .into_iter()
            .zip(compiler::run(runtime, &sources, limits)?)
        {
            cache
                .iter()
                .for_each(|cache| cache.store(&unit.key, &compiled));
            let artifact = unit.deserialize(engine, &compiled);
            *found = Some(artifact.map_err(|error| Fault::Invalid(format!("{error:#}")))?);
        }
    }
    Ok(found.into_iter().flatten().collect())
}

#[allow(unsafe_code)]
impl Unit<'_> {
    fn load(&self, engine: &Engine, cache: &Cache) -> Option<Artifact> {
        let path = cache.find(&self.key)?;
        // SAFETY: only this user can write to the file, which holds Wasmtime's own output, has the
        // checksum that it was written with, and is never changed in place.
        unsafe {
            match wasmparser::Parser::is_core_wasm(self.wasm) {
                true => Module::deserialize_file(engine, path)
                    .map(Artifact::Module)
                    .ok(),
                false => Component::deserialize_file(engine, path)
                    .map(Artifact::Component)
                    .ok(),
            }
        }
    }

    fn deserialize(&self, engine: &Engine, compiled: &[u8]) -> wasmtime::Result<Artifact> {
        // SAFETY: Wasmtime has just written these bytes, in this process or in a copy of it.
        unsafe {
            match wasmparser::Parser::is_core_wasm(self.wasm) {
                true => Module::deserialize(engine, compiled).map(Artifact::Module),
                false => Component::deserialize(engine, compiled).map(Artifact::Component),
            }
        }
    }
}
