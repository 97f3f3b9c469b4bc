//! The kinds of event. Each comment says what its emitter must attach.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};

/// What the scheduler did. One execution of a task goes from `ReadyEnqueued` to `TaskLeaseReleased`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SchedulerEventKind {
    SchedulerJobStarted,
    /// With how the run ended as the reason.
    SchedulerJobCompleted,
    /// With what holds work back as the snapshot.
    SchedulerHealthSnapshot,
    /// With the task, whose inputs now exist.
    DependencyReady,
    /// With the task. For a retry, after the previous execution's `task_lease_released`.
    ReadyEnqueued,
    /// With the row group and its rows, before any event of its tasks.
    RowGroupAdmitted,
    /// With the row group that has to wait.
    RowGroupAdmissionBlocked,
    /// With the new `target` as a diagnostic.
    RowGroupAdmissionTargetChanged,
    /// With the row group and the rows that were written.
    RowGroupCheckpointed,
    /// With the task.
    Selected,
    QueueEmpty,
    /// With the denial as the reason, and the resource.
    AdmissionBlocked,
    /// With the denial as the reason.
    GroupCapped,
    /// A task was passed over because its endpoint is under pressure.
    RequestPressureAdvisorySkipped,
    /// With the task, which from here on carries its execution and lease.
    TaskLeaseAcquired,
    /// With the task, and the denial as the reason.
    AdmissionDenied,
    /// With the task.
    WorkerSpawned,
    /// With the task.
    WorkerSpawnFailed,
    /// With the task.
    StaleSelection,
    /// With the task, and the kind of failure as the reason.
    RetryDeferred,
    /// With the task, the kind of failure as the reason, and the rows dropped (one if not given).
    NonRetryableDropped,
    /// With the task. It is the last event of a task that leaves the queue without a lease.
    Cancelled,
    /// With the deferred task that runs again.
    SalvageRedispatched,
    QueueDrained,
    /// With the task, and its outcome as the reason.
    TaskCompleted,
    /// With the task. It is the last event of every execution.
    TaskLeaseReleased,
    /// With what was wrong with the release as the reason.
    ReleaseDiagnostic,
}

/// What request admission did. An event that changes a limit, a cooldown, the waiters or the
/// requests in flight carries the snapshot after the change.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestEventKind {
    RequestResourceRegistered,
    RequestEffectiveCapChanged,
    RequestQueueFormed,
    /// With the attempt. An immediate grant may leave out both this and `request_wait_completed`.
    RequestWaitStarted,
    /// With the attempt.
    RequestWaitCompleted,
    /// With the attempt, which ends here.
    RequestWaitTimeout,
    /// With the attempt, which ends here.
    RequestWaitCancelled,
    /// With the attempt, and the denial as the reason. With `shutdown` or `hard_policy_denial`, the
    /// attempt ends here.
    RequestAcquireDenied,
    /// With the attempt, which from here on carries its lease.
    RequestLeaseAcquired,
    /// With the attempt. The reason is `retry` where it repeats a failed or refused attempt.
    ModelRequestStarted,
    /// With the attempt, its usage, and as the reason its outcome: `success`, `rate_limited`,
    /// `provider_failure`, `provider_timeout`, `local_cancelled` or `unexpected_exception`.
    ModelRequestCompleted,
    RequestQueueDrained,
    /// Once for each refusal.
    RequestRateLimited,
    RequestLimitDecreased,
    RequestLimitIncreased,
    /// The limit is above the level of the last refusal.
    RequestSoftCeilingRecovered,
    /// The limit is back at its maximum.
    RequestFullyRecovered,
    /// With the attempt, which ends here, and its outcome as the reason.
    RequestLeaseReleased,
    /// With what was wrong with the release as the reason.
    RequestReleaseDiagnostic,
}
