use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::{iter, panic};

use serde_json::json;

use super::bindings::exports::warpline::generator::{
    generator, scheduling_metadata as wit, set_up,
};
use super::bindings::warpline::generator::diagnostics::report_panic;
use super::bindings::warpline::generator::rows::{Batch, Column};
use crate::column::written_schema;
use crate::{Grant, Metadata, MetadataError, Plugin, plugin};

pub struct Exports<P>(PhantomData<P>);

thread_local! {
    /// The plugin as its set-up left it. The host copies it into each instance, with the rest of memory.
    static SET_UP: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) };
}

impl<P: Plugin + 'static> set_up::Guest for Exports<P> {
    fn run(column: &Column) -> Result<bool, String> {
        let mut plugin = start::<P>(column)?;
        plugin.set_up().map_err(|error| error.message)?;
        SET_UP.set(Some(Box::new(plugin)));
        Ok(plugin::HAS_SET_UP.get())
    }
}

impl<P: Plugin + 'static> generator::Guest for Exports<P> {
    fn describe() -> String {
        report_panics();
        let schema = schemars::schema_for!(P);
        let (mut folders, mut env, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        for grant in P::GRANTS {
            match grant {
                Grant::Folder(name) => folders.push(name),
                Grant::Env(name) => env.push(name),
                Grant::Host(name) => hosts.push(name),
            }
        }
        json!({
            "version": 1,
            "column_type": P::COLUMN_TYPE,
            "summary": schema.get("description"),
            "config_schema": schema,
            "plugin_version": P::VERSION,
            "grants": {"folders": folders, "env": env, "hosts": hosts},
        })
        .to_string()
    }

    fn describe_column(column: &Column) -> Result<String, String> {
        let column = start::<P>(column)?
            .describe()
            .map_err(|error| error.message)?;
        let description = json!({
            "version": 1,
            "output": written_schema::<P::Output>(),
            "inputs": column.inputs,
            "side_columns": column.side_columns,
            "model_aliases": column.model_aliases,
            "by": if column.by_batch { "batch" } else { "cell" },
            "tool_alias": column.tool_alias,
            "tools": column.tools,
        });
        Ok(description.to_string())
    }

    fn generate(column: &Column, batch: &Batch) {
        let rows = iter::from_fn(|| batch.next());
        // It is never dropped, which would write to all its memory and so make the host copy that.
        if let Some(plugin) = SET_UP
            .take()
            .and_then(|kept| Box::leak(kept).downcast_ref::<P>())
        {
            return plugin::generate(plugin, rows);
        }
        match start::<P>(column) {
            Ok(plugin) => plugin::generate(&plugin, rows),
            Err(message) => report_panic(&message, None),
        }
    }
}

impl<P: Plugin> wit::Guest for Exports<P> {
    fn get(column: &Column) -> Result<Option<wit::Metadata>, wit::MetadataError> {
        start::<P>(column)
            .map_err(|message| MetadataError::new("invalid_config", message))
            .and_then(|plugin| plugin.scheduling_metadata())
            .map(|metadata| metadata.map(lower))
            .map_err(|error| wit::MetadataError {
                code: error.code,
                message: error.message,
                diagnostics: error.diagnostics,
                fallback: error.fallback.map(|metadata| lower(*metadata)),
            })
    }
}

fn start<P: Plugin>(column: &Column) -> Result<P, String> {
    report_panics();
    serde_json::from_str(&column.config()).map_err(|error| error.to_string())
}

/// Without WASI a panic has nowhere to print, and would reach its author as a bare trap.
fn report_panics() {
    panic::set_hook(Box::new(|panic| {
        let message = panic
            .payload_as_str()
            .unwrap_or("a panic without a message");
        let place = panic.location().map(|place| format!(" ({place})"));
        report_panic(&format!("{message}{}", place.unwrap_or_default()), None);
    }));
}

fn lower(metadata: Metadata) -> wit::Metadata {
    match metadata {
        Metadata::Local { resource, weight } => wit::Metadata::Local(wit::LocalResource {
            name: resource,
            weight,
        }),
        Metadata::Model { aliases } => wit::Metadata::Model(aliases),
        Metadata::CustomModel {
            namespace,
            resource,
            version,
            weight,
        } => wit::Metadata::CustomModel(wit::CustomModel {
            namespace,
            name: resource,
            version,
            weight,
        }),
    }
}
