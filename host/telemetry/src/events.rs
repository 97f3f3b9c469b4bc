//! Events as sinks and `events.jsonl` get them.

use std::borrow::Cow;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use warpline_core::RequestResourceKey;

use crate::{
    RequestEventKind, RequestSnapshot, RuntimeCorrelation, SchedulerEventKind, SchedulerHealth,
};

/// The `schema_version` on each line of a trace. Added fields and reasons do not change it.
pub(crate) const EVENTS_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stream {
    Scheduler,
    Request,
}

/// One line of `events.jsonl`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Event {
    Scheduler(SchedulerAdmissionEvent),
    Request(RequestAdmissionEvent),
}

impl Event {
    pub const FILE: &str = "events.jsonl";

    /// The JSON Schema of one line of `events.jsonl`.
    pub fn schema() -> Schema {
        let generator = SchemaSettings::draft2020_12()
            .for_serialize()
            .into_generator();
        let mut schema = generator.into_root_schema_for::<Self>();
        schema.insert(
            "$id".into(),
            format!("urn:warpline:events:{EVENTS_VERSION}").into(),
        );
        schema
    }
}

/// Declares the events of one stream: the fields that both streams have, and then its own.
macro_rules! event {
    ($name:ident, $stream:literal, $kind:ty, { $($own:tt)* }) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub struct $name {
            #[schemars(extend("const" = EVENTS_VERSION))]
            pub schema_version: u32,
            #[schemars(extend("const" = $stream))]
            pub stream: Stream,
            pub event_kind: $kind,
            /// Seconds since the run began.
            pub captured_at_monotonic: f64,
            /// Counts from 1 in each stream, so a gap shows a lost event.
            pub sequence: u64,
            pub captured_correlation: RuntimeCorrelation,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub task_id: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub task_execution_id: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub task_lease_id: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub reason_or_outcome: Option<Cow<'static, str>>,
            $($own)*
            #[serde(skip_serializing_if = "Option::is_none")]
            pub diagnostics: Option<Box<Map<String, Value>>>,
        }
    };
}

event!(SchedulerAdmissionEvent, "scheduler", SchedulerEventKind, {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduler_resource_key: Option<Cow<'static, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Box<SchedulerHealth>>,
});

event!(RequestAdmissionEvent, "request", RequestEventKind, {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_attempt_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_lease_id: Option<u64>,
    pub request_resource_key: RequestResourceKey,
    /// The host and port of the replica, where the provider lists replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<RequestSnapshot>,
});
