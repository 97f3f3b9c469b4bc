//! When a run is not worth going on with.

use std::time::Duration;

use warpline_core::Failure;
use warpline_core::config::RunConfig;
use warpline_job::Plan;

use crate::{Progress, Stop};

const LEAST_PATIENCE: Duration = Duration::from_secs(300);

/// Unless it is set, long enough for a request to time out and its retry to be answered.
pub(crate) fn no_progress_timeout(plan: &Plan) -> Duration {
    let timeouts = plan
        .models
        .iter()
        .filter_map(|model| model.inference_parameters.timeout);
    let derived = || {
        timeouts
            .map(|seconds| 3 * Duration::from_secs(seconds.get().into()))
            .fold(LEAST_PATIENCE, Duration::max)
    };
    plan.run_config
        .no_progress_timeout_seconds
        .map_or_else(derived, |seconds| Duration::from_secs(seconds.get().into()))
}

/// Judges the run after a cell of `column` has finally failed.
///
/// Failures count against started cells, not finished ones, because refusals come back sooner than
/// answers. Local cells are left out, since thousands start at once and would hide any failure. But
/// a column of any kind that has never succeeded is judged alone: every row needs it.
pub(super) fn early_shutdown(
    config: &RunConfig,
    progress: &Progress,
    column: usize,
    failure: &Failure,
) -> Option<Stop> {
    let column = &progress.columns[column];
    let model_cells = progress.columns.iter().filter(|column| column.calls_model);
    let overall = model_cells.fold((0, 0), |(failed, started), column| {
        (failed + column.failed, started + column.started)
    });
    let alone = (column.done == 0).then_some((column.failed, column.started));
    let too_many = |&(failed, started): &(u64, u64)| {
        failed >= config.shutdown_error_window.max(1).into()
            && failed as f64 >= config.shutdown_error_rate * started as f64
    };
    let (failed, started) = alone
        .into_iter()
        .chain([overall])
        .find(too_many)
        .filter(|_| !config.disable_early_shutdown)?;
    Some(Stop::EarlyShutdown {
        failed,
        started,
        column: column.name.clone(),
        failure: failure.clone(),
    })
}
