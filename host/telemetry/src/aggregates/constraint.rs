//! Decides which constraint holds the run back at one instant. A verdict sums these over time, which is
//! why it can name an endpoint although the work waited in the ready queue.

use serde::{Deserialize, Serialize};

use crate::{Obstacle, SchedulerHealth};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Constraint {
    /// An endpoint was full or paused. Its own totals say which.
    Endpoint,
    SandboxMemory,
    TaskSlots,
    FairShare,
    BorrowDebt,
    /// Local work ran, and every local worker was taken.
    LocalWorkers,
    /// Local work ran, with workers to spare.
    LocalWork,
    Writing,
    RowWindow,
    RetryDelay,
    ModelTime,
    /// The run waited for its providers to finish batches.
    ProviderBatches,
}

/// What the endpoints, taken together, are doing.
#[derive(Clone, Copy, Default)]
pub(super) struct Endpoints {
    pub holding_work: bool,
    pub busy: bool,
    pub failing: bool,
}

/// The constraint that binds now. Causes are tested before their symptoms: a full endpoint fills task
/// slots and the row window, and a slow writer fills the window.
pub(super) fn binding(
    health: &SchedulerHealth,
    endpoints: Endpoints,
    job_has_models: bool,
) -> Option<Constraint> {
    let withheld = |obstacle| {
        health
            .groups
            .iter()
            .any(|load| load.queued > 0 && load.withheld_by == Some(obstacle))
    };
    let running = health.running_local > 0 || health.running_model > 0;
    let window_holds_writes =
        health.row_window_full && health.row_groups_writing > health.row_groups_open / 2;
    let share_full = health
        .groups
        .iter()
        .any(|load| matches!(load.withheld_by, Some(Obstacle::EndpointShare(_))));
    let between_calls = health.running_model > 0 && (share_full || !endpoints.busy);
    [
        (health.awaits_batches, Constraint::ProviderBatches),
        (endpoints.holding_work, Constraint::Endpoint),
        (withheld(Obstacle::SandboxMemory), Constraint::SandboxMemory),
        (withheld(Obstacle::SubmissionSlots), Constraint::TaskSlots),
        (withheld(Obstacle::FairShare), Constraint::FairShare),
        (withheld(Obstacle::BorrowDebt), Constraint::BorrowDebt),
        (withheld(Obstacle::LocalCpu), Constraint::LocalWorkers),
        (window_holds_writes, Constraint::Writing),
        (running && health.local_cpu_full, Constraint::LocalWorkers),
        (
            running && health.row_window_full && !job_has_models,
            Constraint::RowWindow,
        ),
        (health.running_local > 0, Constraint::LocalWork),
        (
            between_calls && endpoints.failing || !running && health.deferred > 0,
            Constraint::RetryDelay,
        ),
        (between_calls, Constraint::LocalWork),
        (running && health.row_window_full, Constraint::RowWindow),
        (endpoints.busy, Constraint::ModelTime),
        (health.row_groups_writing > 0, Constraint::Writing),
    ]
    .into_iter()
    .find_map(|(holds, constraint)| holds.then_some(constraint))
}
