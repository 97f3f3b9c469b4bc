use std::collections::BTreeMap;

use serde::Serialize;
use warpline_telemetry::{
    AsyncCapacityPlan, ColumnTotals, Costs, EndpointTotals, Event, LimitedBy, LostEvents,
    RunAggregates, TraceSummary, Verdict,
};

use crate::percentiles::{Spread, TraceFigures};

/// What held a run back, with the figures behind it. It displays as the report for a terminal, and
/// serialises as the one for programs.
#[derive(Debug, Serialize)]
pub struct Explanation {
    version: u32,
    pub(crate) dataset: String,
    run_id: String,
    #[serde(flatten)]
    pub(crate) verdict: Verdict,
    finished: bool,
    seconds: f64,
    rows_written: u64,
    rows_dropped: u64,
    pub(crate) columns: Vec<Column>,
    pub(crate) endpoints: Vec<Endpoint>,
    pub(crate) cost: Costs,
    trace: Option<TraceSummary>,
    lost_events: Vec<LostEvents>,
    pub(crate) warnings: Vec<String>,
    pub(crate) capacity_plan: Option<AsyncCapacityPlan>,
    #[serde(skip)]
    pub(crate) run: RunAggregates,
}

#[derive(Debug, Serialize)]
pub(crate) struct Column {
    #[serde(flatten)]
    pub totals: ColumnTotals,
    pub wait_percentiles: Option<BTreeMap<LimitedBy, Spread>>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Endpoint {
    #[serde(flatten)]
    pub totals: EndpointTotals,
    /// Mean requests in flight, over the cap.
    pub utilisation: f64,
}

impl Explanation {
    pub(crate) fn new(
        dataset: &str,
        run: &RunAggregates,
        capacity_plan: Option<AsyncCapacityPlan>,
        figures: Option<TraceFigures>,
    ) -> Self {
        let trace = figures.as_ref().map(|figures| figures.summary);
        let column = |totals: &ColumnTotals| Column {
            wait_percentiles: figures
                .as_ref()
                .and_then(|figures| figures.columns.get(&totals.name).cloned()),
            totals: totals.clone(),
        };
        let endpoint = |totals: &EndpointTotals| Endpoint {
            utilisation: run.share(totals.traffic.request_seconds / f64::from(totals.cap.max(1))),
            totals: totals.clone(),
        };
        let advice = capacity_plan.iter().flat_map(|plan| &plan.prompt_advice);
        let dropped = run
            .columns
            .iter()
            .flat_map(|column| column.dropped_rows.values());
        Self {
            version: 1,
            dataset: dataset.into(),
            run_id: run.run_id.clone(),
            verdict: run.verdict(capacity_plan.as_ref()),
            finished: run.finished,
            seconds: run.seconds,
            rows_written: run.rows_written,
            rows_dropped: dropped.copied().fold(0, u64::saturating_add),
            columns: run.columns.iter().map(column).collect(),
            endpoints: run.endpoints.iter().map(endpoint).collect(),
            cost: run.cost.clone(),
            trace,
            lost_events: run.lost_events.clone(),
            warnings: warnings(run, trace)
                .into_iter()
                .chain(advice.map(ToString::to_string))
                .collect(),
            capacity_plan,
            run: run.clone(),
        }
    }

    pub(crate) fn headline(&self) -> String {
        let seconds = crate::tables::duration(self.seconds);
        format!(
            "{} rows written and {} dropped in {seconds}",
            self.rows_written, self.rows_dropped
        )
    }
}

fn warnings(run: &RunAggregates, trace: Option<TraceSummary>) -> Vec<String> {
    let mut warnings = run.warnings();
    if !run.finished {
        warnings.push(
            "this run is still going or was killed, so the figures end at its last save".into(),
        );
    }
    match trace {
        None if run.traced => warnings.push(format!(
            "{} is missing, so there are no percentiles",
            Event::FILE
        )),
        Some(TraceSummary {
            skipped_lines: skipped @ 1..,
            ..
        }) => {
            warnings.push(format!(
                "lines of {} that are no event of this run: {skipped}",
                Event::FILE
            ));
        }
        _ => {}
    }
    warnings
}
