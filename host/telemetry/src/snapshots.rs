use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EndpointId, TaskGroupId};

/// What holds work back as the scheduler goes to sleep. It stands until the next one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SchedulerHealth {
    /// Running tasks of columns that call no model.
    pub running_local: u32,
    /// Running tasks of columns that call a model.
    pub running_model: u32,
    /// Tasks that wait out a delay before they are tried again.
    pub deferred: u32,
    /// There are local tasks for every thread that computes.
    pub local_cpu_full: bool,
    /// Rows remain that the window has no room for.
    pub row_window_full: bool,
    /// Row groups that are admitted and not yet written.
    pub row_groups_open: u32,
    /// Those of them that are finished, and are being written or wait to be.
    pub row_groups_writing: u32,
    /// The run is between two passes, and waits for batches at its providers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub awaits_batches: bool,
    /// Idle groups may be left out.
    pub groups: Vec<GroupLoad>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GroupLoad {
    pub group: TaskGroupId,
    pub queued: u32,
    pub running: u32,
    /// Why the group's next task cannot start. Where several hold, the first in this enum's order.
    pub withheld_by: Option<Obstacle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Cooldown(EndpointId),
    /// The endpoint already has as many tasks as it can use.
    EndpointShare(EndpointId),
    SandboxMemory,
    LocalCpu,
    SubmissionSlots,
    /// The resource has room, but the group is at its share of it.
    FairShare,
    /// The resource has room, but the group owes what it borrowed.
    BorrowDebt,
}

/// One request domain of one endpoint, after the event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RequestSnapshot {
    pub static_cap: u32,
    pub effective_max: u32,
    pub current_limit: u32,
    pub in_flight: u32,
    /// Over all the endpoint's domains.
    pub endpoint_in_flight: u32,
    pub waiters: u32,
    /// The endpoint is in an outage, so only probes go out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_down: bool,
    /// What is left of a pause after a refusal, or until the next probe. Gaps from pacing do not count.
    pub cooldown_remaining_seconds: f64,
    /// Requests are being spaced out to keep to a rate.
    pub paced: bool,
    /// If requests wait, that is because the servers would only queue them, and not because of the cap.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub servers_are_full: bool,
    pub rate_limit_ceiling: Option<u32>,
    pub consecutive_rate_limits: u32,
    /// The replica that the event names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replica: Option<ReplicaSnapshot>,
}

/// One replica of an endpoint, after the event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaSnapshot {
    pub state: ReplicaState,
    pub in_flight: u32,
    pub limit: u32,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReplicaState {
    #[default]
    Up,
    /// It is set aside, since its requests fail or it does not answer.
    Down,
    /// It is set aside, since it lacks the model, refuses the key, or fails what the others answer.
    Wrong,
    /// It is no longer in its provider's `endpoints_file`.
    Left,
}
