//! Stage 1 of warpline's scheduler: may this task start?
//!
//! Everything here is a state machine over plain indices. Nothing reads a clock, and nothing knows
//! what a task does.

mod admission;
mod controller;
mod cooldown;
mod growth;
mod ledger;
mod policy;
mod queue;
mod resource;
mod task;
mod tracker;
mod turns;
mod watchdog;
mod window;

pub use admission::{AdmissionStep, TaskAdmission, TaskAdmissionConfig};
pub use controller::{TaskAdmissionController, TaskAdmissionLease};
pub use ledger::TaskAdmissionView;
pub use policy::{Denial, DenialReason, PolicyKind};
pub use queue::{FairTaskQueue, QueueSelection, QueueView};
pub use resource::{SchedulerResourceKey, SchedulerResourceRequest};
pub use task::{Lane, LaneId, Rank, SchedulableTask, TaskGroupId, TaskId};
pub use tracker::{ColumnNode, CompletionTracker, ReadyRows, RowSetId};
pub use watchdog::{Activity, FailureCount, FailureLimit, Watchdog};
pub use window::{ColumnSize, RowWindow, WindowLimits, waiting_tasks_that_fit};
