//! warpline's two event streams, their joined view, and the verdict on what held a run back.
//!
//! A [`Recorder`] lasts for one run. The scheduler and request admission emit through its
//! [`Telemetry`] handle; it keeps bounded [`RunAggregates`] and feeds any [`Sinks`].

mod aggregates;
mod capacity;
mod correlation;
mod costs;
mod delivery;
mod events;
mod handle;
mod hub;
mod ids;
mod kinds;
mod otel;
mod reason;
mod recorder;
mod sinks;
mod snapshots;
mod verdict;
mod view;

pub use aggregates::{
    ColumnTotals, Constraint, EndpointStep, EndpointTotals, LostEvents, ReplicaTotals,
    RunAggregates, Step, Timeline, Traffic,
};
pub use capacity::{
    AsyncCapacityPlan, CapacityLine, CapacitySnapshot, CapacitySource, CapacityValue,
    ConfiguredCapacity, DomainCapacity, ObservedMaxima, PromptAdvice, RowGroupAdmission, StaticCap,
};
pub use correlation::{RuntimeCorrelation, RuntimeCorrelationProvider};
pub use costs::{CostLine, Costs, Sums};
pub use events::{Event, RequestAdmissionEvent, SchedulerAdmissionEvent, Stream};
pub use handle::{RequestDraft, SchedulerDraft, Telemetry};
pub use ids::{AttemptTag, ColumnId, EndpointId, TaskGroupId, TaskTag};
pub use kinds::{RequestEventKind, SchedulerEventKind};
pub use otel::OpenTelemetryBridge;
pub use reason::RequestReason;
pub use recorder::{Recorder, RecorderOptions};
pub use sinks::{RequestAdmissionEventSink, SchedulerAdmissionEventSink, SinkResult, Sinks};
pub use snapshots::{
    GroupLoad, Obstacle, ReplicaSnapshot, ReplicaState, RequestSnapshot, SchedulerHealth,
};
pub use verdict::{LimitedBy, Verdict};
pub use view::{CorrelatedRuntimeView, Joined, RequestTimeline, TaskTimeline, TraceSummary, Waits};
