//! The figures as tables of words, which the text and the page share.

use serde::Serialize;
use warpline_telemetry::LimitedBy;
use warpline_text::excerpt;

use crate::Explanation;
use crate::report::{Column, Endpoint};

#[derive(Serialize)]
pub(crate) struct Table {
    pub title: &'static str,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The columns after these hold numbers.
    pub text_columns: usize,
}

impl Table {
    fn new(title: &'static str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Self {
        let header = header.iter().map(|&name| name.into()).collect();
        Self {
            title,
            header,
            rows: rows.collect(),
            text_columns: 1,
        }
    }
}

const WAIT_HEADER: [&str; 8] = [
    "column",
    "dependency",
    "ready queue",
    "scheduler",
    "request",
    "cooldown",
    "provider",
    "completion",
];

pub(crate) fn name(text: &str) -> String {
    excerpt(text, 60)
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// The share of input tokens that came from a cache, if the server said.
fn cached(cached_tokens: Option<u64>, input_tokens: u64) -> String {
    cached_tokens.map_or("-".into(), |cached| {
        percent((cached as f64 / input_tokens.max(1) as f64).min(1.0))
    })
}

pub(crate) fn duration(seconds: f64) -> String {
    match seconds {
        ..0.000_05 => "0".into(),
        ..0.01 => format!("{:.1} ms", seconds * 1e3),
        ..1.0 => format!("{:.0} ms", seconds * 1e3),
        ..120.0 => format!("{seconds:.1} s"),
        ..7200.0 => format!("{:.1} min", seconds / 60.0),
        _ => format!("{:.1} h", seconds / 3600.0),
    }
}

impl Column {
    pub(crate) fn mean(&self, seconds: f64) -> f64 {
        seconds / self.totals.tasks.max(1) as f64
    }

    fn wait_row(&self, seconds: impl Fn(LimitedBy) -> f64) -> Vec<String> {
        let waits = LimitedBy::ALL.iter().map(|&wait| duration(seconds(wait)));
        [name(&self.totals.name)].into_iter().chain(waits).collect()
    }
}

impl Explanation {
    /// Those with rows.
    pub(crate) fn tables(&self) -> Vec<Table> {
        let all = [
            self.endpoint_use(),
            self.endpoint_traffic(),
            self.replicas(),
            self.costs(),
            self.mean_waits(),
            self.slow_waits(),
            self.work(),
            self.drops(),
        ];
        all.into_iter()
            .filter(|table| !table.rows.is_empty())
            .collect()
    }

    fn costs(&self) -> Table {
        let rows = self.cost.lines.iter().map(|line| {
            let counts = [
                line.replies,
                line.batched_replies,
                line.reused_answers,
                line.input_tokens,
                line.cached_tokens,
                line.cache_write_tokens,
                line.output_tokens,
            ];
            let names = [line.title(), name(&line.key.to_string())].into_iter();
            names
                .chain(counts.map(|it| it.to_string()))
                .chain([line.paid()])
                .collect()
        });
        let header = [
            "column",
            "model",
            "paid replies",
            "in batches",
            "reused",
            "input",
            "cached",
            "cache writes",
            "output",
            "cost",
        ];
        Table {
            text_columns: 2,
            ..Table::new("Tokens and cost", &header, rows)
        }
    }

    pub(crate) fn capacity_table(&self) -> Option<Table> {
        let lines = self.capacity_plan.as_ref()?.configured.lines().into_iter();
        let rows = lines.map(|line| {
            vec![
                excerpt(&line.setting, 120),
                excerpt(&line.value, 200),
                line.source.to_string(),
            ]
        });
        Some(Table {
            text_columns: 3,
            ..Table::new("Capacity plan", &["setting", "value", "source"], rows)
        })
    }

    fn endpoint_use(&self) -> Table {
        let part = |seconds| percent(self.run.share(seconds));
        let rows = self.endpoints.iter().map(
            |Endpoint {
                 totals,
                 utilisation,
             }| {
                vec![
                    name(&totals.key.to_string()),
                    totals.cap.to_string(),
                    totals.traffic.most_in_flight.to_string(),
                    percent(*utilisation),
                    part(totals.traffic.at_cap_seconds),
                    part(totals.traffic.at_limit_seconds),
                    part(totals.traffic.at_rate_seconds),
                    part(totals.traffic.cooldown_seconds),
                ]
            },
        );
        let header = [
            "endpoint",
            "cap",
            "peak",
            "utilisation",
            "at cap",
            "at limit",
            "at rate",
            "paused",
        ];
        Table::new("Endpoints", &header, rows)
    }

    fn endpoint_traffic(&self) -> Table {
        let rows = self.endpoints.iter().map(|Endpoint { totals, .. }| {
            let traffic = &totals.traffic;
            let counts = [
                traffic.requests,
                traffic.refusals,
                traffic.failures,
                traffic.retries,
                traffic.input_tokens,
                traffic.output_tokens,
            ];
            let mut row = vec![name(&totals.key.to_string())];
            row.extend(counts.map(|count| count.to_string()));
            row.push(cached(traffic.cached_tokens, traffic.input_tokens));
            row.push(traffic.mean_latency().map_or("-".into(), duration));
            row
        });
        let header = [
            "endpoint",
            "requests",
            "refused",
            "failed",
            "retries",
            "tokens in",
            "tokens out",
            "cached",
            "mean reply",
        ];
        Table::new("Requests", &header, rows)
    }

    fn replicas(&self) -> Table {
        let rows = self.endpoints.iter().flat_map(|Endpoint { totals, .. }| {
            let successes: f64 = totals.replicas.iter().map(|it| it.successes as f64).sum();
            totals.replicas.iter().map(move |replica| {
                vec![
                    name(&totals.key.to_string()),
                    name(&replica.name),
                    replica.state.to_string(),
                    percent(replica.successes as f64 / successes.max(1.0)),
                    replica.requests.to_string(),
                    replica.refusals.to_string(),
                    replica.failures.to_string(),
                    duration(replica.set_aside_seconds),
                    cached(replica.cached_tokens, replica.input_tokens),
                ]
            })
        });
        let header = [
            "endpoint",
            "replica",
            "at the end",
            "share",
            "requests",
            "refused",
            "failed",
            "set aside",
            "cached",
        ];
        Table {
            text_columns: 3,
            ..Table::new("Replicas", &header, rows)
        }
    }

    fn mean_waits(&self) -> Table {
        let rows = self
            .columns
            .iter()
            .map(|column| column.wait_row(|wait| column.mean(column.totals.waits.of(wait))));
        Table::new("Waits of a task, mean", &WAIT_HEADER, rows)
    }

    fn slow_waits(&self) -> Table {
        let rows = self.columns.iter().filter_map(|column| {
            let spreads = column.wait_percentiles.as_ref()?;
            Some(column.wait_row(|wait| spreads.get(&wait).map_or(0.0, |spread| spread.p95)))
        });
        Table::new("Waits of a task, 95th percentile", &WAIT_HEADER, rows)
    }

    fn work(&self) -> Table {
        let rows = self.columns.iter().map(|Column { totals, .. }| {
            let mut row = vec![name(&totals.name)];
            row.extend(
                [totals.tasks, totals.task_retries, totals.requests].map(|count| count.to_string()),
            );
            row.push(duration(totals.own_work));
            row
        });
        Table::new(
            "Work",
            &["column", "tasks", "retried", "requests", "own work in all"],
            rows,
        )
    }

    fn drops(&self) -> Table {
        let rows = self.columns.iter().flat_map(|Column { totals, .. }| {
            totals
                .dropped_rows
                .iter()
                .map(|(reason, rows)| vec![name(&totals.name), name(reason), rows.to_string()])
        });
        Table {
            text_columns: 2,
            ..Table::new("Dropped rows", &["column", "reason", "rows"], rows)
        }
    }
}
