//! Capturing an instance's state, so that others can start from it.

use std::sync::Arc;

use warpline_core::Problem;
use warpline_text::excerpt;
use wasmtime::component::{Instance, Resource, TypedFunc, WasmList};
use wasmtime::{Module, Store, bail, format_err};

use crate::compile::Compiled;
use crate::contract::{self, wit};
use crate::halt::LONGEST_MESSAGE;
use crate::imports::rows::Configured;
use crate::imports::{Role, State};
use crate::instance::InstanceFactory;
use crate::parts;

/// Gives the state of an instance that is between calls to `keep`.
pub(crate) async fn capture<T>(
    compiled: &Compiled,
    store: &mut Store<State>,
    instance: Instance,
    keep: impl FnOnce(parts::State<'_>) -> T,
) -> wasmtime::Result<T> {
    let Some(parts) = &compiled.parts else {
        bail!(
            "its state cannot be copied, which takes one memory, and core modules that are at the component's top level and instantiated once"
        );
    };
    for index in 0..parts.resets {
        let reset =
            instance.get_typed_func::<(), ()>(&mut *store, parts::reset_export(index).as_str())?;
        reset.call_async(&mut *store, ()).await?;
    }
    if store.data().holds_handles() {
        bail!("it left a file, a stream or a request open, which cannot be copied; close each one");
    }
    store.set_hostcall_fuel(usize::MAX);
    let capture =
        instance.get_typed_func::<(), (WasmList<u8>,)>(&mut *store, parts::CAPTURE_EXPORT)?;
    let (bytes,) = capture.call_async(&mut *store, ()).await?;
    let state = parts.state_type.read(bytes.as_le_slice(&*store));
    state
        .map(keep)
        .ok_or_else(|| format_err!("its memory has no room left"))
}

/// Runs a column's set-up. If that did anything, it gives the factory of instances that start from what
/// it left, and the memory that they start with.
///
/// That state is never written to disk, since it may hold granted variables.
pub(crate) fn set_up(
    compiled: &Compiled,
    factory: &InstanceFactory,
    column: Arc<Configured>,
) -> Result<Option<(InstanceFactory, u64)>, Problem> {
    let Some(export) = contract::set_up(compiled) else {
        return Ok(None);
    };
    let asked = factory.ask(
        Role::Column(column),
        "while setting the column up",
        async |store, _, instance| {
            type Run = TypedFunc<(Resource<wit::rows::Column>,), (Result<bool, String>,)>;
            let run: Run = instance.get_typed_func(&mut *store, export)?;
            Ok(
                match run
                    .call_async(&mut *store, (Resource::new_borrow(0),))
                    .await?
                    .0
                {
                    Ok(true) => Ok(Some(
                        capture(compiled, store, instance, |state| state.module()).await?,
                    )),
                    Ok(false) => Ok(None),
                    Err(refusal) => Err(refusal),
                },
            )
        },
    );
    let (answer, measured) = asked.map_err(|failure| Problem::new(failure.message))?;
    let unusable = |cause: &str| {
        let cause = excerpt(cause, LONGEST_MESSAGE);
        Problem::new(format!(
            "plugin `{}` cannot set this column up: {cause}",
            factory.name
        ))
    };
    let Some(state) = answer.map_err(|refusal| unusable(&refusal))? else {
        return Ok(None);
    };
    let state = Module::from_binary(compiled.runtime.engine(), &state);
    let state = state.map_err(|error| unusable(&format!("{error:#}")))?;
    let linked =
        contract::link(compiled, Some(&state)).map_err(|problem| unusable(&problem.cause))?;
    Ok(Some((
        InstanceFactory {
            linked,
            ..factory.clone()
        },
        measured,
    )))
}
