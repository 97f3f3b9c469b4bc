use std::fmt;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use warpline_batches::{BatchProgress, Batches};
use warpline_core::StepKind;
use warpline_gateway::{Dispatch, RunCalls};
use warpline_plan::{PlanNode, Role};
use warpline_providers::{CostMeter, RequestPressureSnapshotProvider, ServiceTraffic};
use warpline_telemetry::Costs;

/// Watches and stops a run from outside. Use a new one for each run.
#[derive(Clone, Default)]
pub struct Control {
    pub(crate) interrupted: CancellationToken,
    pub(crate) progress: Arc<Mutex<Progress>>,
    pressure: Arc<OnceLock<RequestPressureSnapshotProvider>>,
    services: Arc<OnceLock<Vec<Arc<ServiceTraffic>>>>,
    meter: Arc<OnceLock<Arc<CostMeter>>>,
    /// Weak, so that the journal's file is free once the run has ended.
    batches: Arc<OnceLock<Weak<Batches>>>,
}

impl Control {
    /// Stops admitting work. The run waits for the answers in flight, and keeps them. To leave
    /// without them, drop the run's future.
    pub fn stop(&self) {
        self.interrupted.cancel();
    }

    pub(crate) fn begin(
        &self,
        rows: u64,
        nodes: &[PlanNode],
        calls: &RunCalls,
        services: Vec<Arc<ServiceTraffic>>,
    ) {
        let columns = nodes.iter().map(|node| ColumnProgress {
            name: node.name.clone(),
            column_type: node.column_type.clone(),
            step: node.step,
            is_step: node.role != Role::Column,
            ..ColumnProgress::default()
        });
        *self.progress.lock() = Progress {
            rows,
            columns: columns.collect(),
            ..Progress::default()
        };
        self.pressure.get_or_init(|| calls.executor.pressure());
        self.meter
            .get_or_init(|| calls.executor.cost_meter().clone());
        if let Dispatch::Batches(batches) = &calls.dispatch {
            self.batches.get_or_init(|| Arc::downgrade(batches));
        }
        self.services.get_or_init(|| services);
    }

    /// Empty until the run starts.
    pub fn progress(&self) -> Progress {
        self.progress.lock().clone()
    }

    /// What the run has paid so far.
    pub fn costs(&self) -> Costs {
        self.meter
            .get()
            .map(|meter| meter.costs())
            .unwrap_or_default()
    }

    /// The requests that wait for a provider's batch.
    pub fn batches(&self) -> BatchProgress {
        let batches = self.batches.get().and_then(Weak::upgrade);
        batches
            .map(|batches| batches.progress())
            .unwrap_or_default()
    }

    /// How many requests to models, remote validators and tools have been sent and not yet answered.
    pub fn requests_in_flight(&self) -> u64 {
        let endpoints = self
            .pressure
            .get()
            .into_iter()
            .flat_map(|pressure| pressure.endpoints());
        let services = self.services.get().into_iter().flatten();
        endpoints
            .map(|endpoint| u64::from(endpoint.in_flight))
            .chain(services.map(|service| service.requests_in_flight()))
            .sum()
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control")
            .field("progress", &self.progress)
            .finish_non_exhaustive()
    }
}

/// Counts leave out the row groups that a resumed run keeps as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// In a job with steps, these are the roots.
    pub rows: u64,
    pub roots_finished: u64,
    pub rows_written: u64,
    /// Rows that were lost and not replaced.
    pub rows_dropped: u64,
    /// The tasks that are running now and call no model.
    pub local_tasks: u64,
    pub columns: Vec<ColumnProgress>,
    /// From step 0 on. Empty for a job without steps.
    pub steps: Vec<StepProgress>,
}

impl Progress {
    /// How many rows will reach each step, if the steps go on as they have so far. Never empty.
    pub fn expected_rows(&self) -> Vec<u64> {
        self.expected_rows_or(|_| 1.0)
    }

    /// `untried` gives the rows that leave a step for each that enters, where none has yet.
    pub(crate) fn expected_rows_or(&self, mut untried: impl FnMut(usize) -> f64) -> Vec<u64> {
        if self.steps.is_empty() {
            return vec![self.rows.saturating_sub(self.rows_dropped)];
        }
        let (mut rows, mut parents) = (self.rows as f64, Vec::new());
        let reaching = self.steps.iter().enumerate().map(|(number, step)| {
            let reaching = rows.max(step.rows_in as f64);
            parents.extend((step.kind == StepKind::Expand).then_some(reaching));
            rows = match step.kind {
                StepKind::Collect => parents.pop().unwrap_or_default(),
                _ if step.rows_in == 0 => reaching * untried(number),
                _ => reaching * step.rows_out as f64 / step.rows_in as f64,
            };
            reaching.round() as u64
        });
        reaching.collect()
    }
}

/// The rows that a step has decided about. One that only adds columns has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepProgress {
    pub kind: StepKind,
    pub rows_in: u64,
    pub rows_out: u64,
}

impl StepProgress {
    pub fn new(kind: StepKind) -> Self {
        Self {
            kind,
            rows_in: 0,
            rows_out: 0,
        }
    }

    pub(crate) fn add(&mut self, rows_in: u32, rows_out: u32) {
        self.rows_in += u64::from(rows_in);
        self.rows_out += u64::from(rows_out);
    }
}

/// Cells, counting those of replacement rows, so `done` can pass [`Progress::rows`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnProgress {
    pub name: String,
    pub column_type: String,
    pub step: usize,
    /// It is the work of a step itself, such as its condition.
    pub is_step: bool,
    pub done: u64,
    pub failed: u64,
}
