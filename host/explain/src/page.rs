//! The page: no script and no outside resource. The template escapes every name.

use minijinja::Environment;
use minijinja::value::Serde;
use serde_json::{Value, json};
use warpline_telemetry::{Constraint, EndpointStep, LimitedBy, Step};

use crate::Explanation;
use crate::report::Column;
use crate::tables::{duration, name, percent};

/// The plot's size, in the units of the template's `viewBox`.
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 120.0;

impl Explanation {
    pub fn html(&self) -> String {
        let verdict = &self.verdict;
        let shares = verdict
            .shares
            .iter()
            .map(|(layer, &share)| json!({"layer": layer, "words": layer.in_words(), "percent": percent(share)}));
        let longest_task = self
            .columns
            .iter()
            .map(task_seconds)
            .fold(f64::MIN_POSITIVE, f64::max);
        let context = json!({
            "dataset": name(&self.dataset),
            "headline": self.headline(),
            "verdict": verdict,
            "cost": self.cost.to_string(),
            "warnings": self.warnings,
            "shares": shares.collect::<Value>(),
            "bands": self.bands(),
            "ticks": self.ticks(),
            "charts": (0..self.endpoints.len()).map(|index| self.chart(index)).collect::<Value>(),
            "bars": self.columns.iter().map(|column| bar(column, longest_task)).collect::<Value>(),
            "tables": self.tables().into_iter().chain(self.capacity_table()).collect::<Vec<_>>(),
        });
        Environment::new()
            .render_named_str("page.html", include_str!("page.html"), Serde(context))
            .expect("the template is fixed, and so is the shape of its context")
    }

    fn x(&self, seconds: f64) -> f64 {
        (WIDTH * self.run.share(seconds) * 10.0).round() / 10.0
    }

    /// Each step that has time in it, with its left and right edges.
    fn steps(&self) -> impl Iterator<Item = (f64, f64, &Step)> {
        let timeline = &self.run.timeline;
        let edge = |index: usize| self.x(index as f64 * timeline.step_seconds);
        let steps = timeline
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.seconds > 0.0);
        steps.map(move |(index, step)| (edge(index), edge(index + 1), step))
    }

    /// Joins neighbouring steps of one class into one stretch.
    fn stretches<T: PartialEq>(&self, class: impl Fn(&Step) -> Option<T>) -> Vec<(f64, f64, T)> {
        let mut stretches: Vec<(f64, f64, T)> = Vec::new();
        for (left, right, class) in self
            .steps()
            .filter_map(|(left, right, step)| Some((left, right, class(step)?)))
        {
            match stretches.last_mut() {
                Some((_, end, last)) if *end == left && *last == class => *end = right,
                _ => stretches.push((left, right, class)),
            }
        }
        stretches
    }

    fn bands(&self) -> Value {
        let layer = |step: &Step| {
            let (&constraint, _) = step.constraints.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
            let paused = step
                .endpoints
                .iter()
                .any(|endpoint| endpoint.cooldown > step.seconds / 2.0);
            Some(if constraint == Constraint::Endpoint && paused {
                LimitedBy::ProviderCooldown
            } else {
                self.run.layer_of(constraint)
            })
        };
        let bands = self.stretches(layer).into_iter();
        bands
            .map(|(left, right, layer)| json!({"x": left, "width": right - left, "layer": layer, "words": layer.in_words()}))
            .collect()
    }

    fn ticks(&self) -> Value {
        let seconds = self.run.seconds.max(0.001);
        let unit = [3600.0, 60.0]
            .into_iter()
            .find(|unit| seconds >= 6.0 * unit)
            .unwrap_or(1.0);
        let magnitude = unit * 10f64.powf((seconds / unit / 8.0).log10().floor());
        let gap = [1.0, 2.0, 5.0]
            .map(|factor| factor * magnitude)
            .into_iter()
            .find(|gap| seconds / gap <= 8.0);
        let gap = gap.unwrap_or(10.0 * magnitude);
        let ticks = (0..=8)
            .map(|index| f64::from(index) * gap)
            .take_while(|&at| at <= seconds);
        ticks
            .map(|at| json!({"x": self.x(at), "label": duration(at)}))
            .collect()
    }

    fn chart(&self, index: usize) -> Value {
        let endpoint = &self.endpoints[index];
        let cap = endpoint.totals.cap.max(1);
        let outline = |level: fn(&EndpointStep) -> f32| -> String {
            let corners = self.steps().map(|(left, right, step)| {
                let mean = step.endpoints.get(index).map_or(0.0, level) / step.seconds;
                let y = HEIGHT * (1.0 - f64::from(mean) / f64::from(cap)).clamp(0.0, 1.0);
                format!("{left},{y:.1} {right},{y:.1} ")
            });
            corners.collect()
        };
        let pauses =
            self.stretches(|step| (step.endpoints.get(index)?.cooldown > 0.0).then_some(()));
        json!({
            "name": name(&endpoint.totals.key.to_string()),
            "cap": cap,
            "utilisation": percent(endpoint.utilisation),
            "in_flight": outline(|step| step.in_flight),
            "limit": outline(|step| step.limit),
            "pauses": pauses.iter().map(|(left, right, ())| json!({"x": left, "width": right - left})).collect::<Value>(),
        })
    }
}

fn task_parts(column: &Column) -> impl Iterator<Item = (String, f64)> {
    let waits = LimitedBy::ALL
        .iter()
        .map(|&wait| (wait.to_string(), column.totals.waits.of(wait)));
    waits
        .chain([("own_work".into(), column.totals.own_work)])
        .map(|(part, seconds)| (part, column.mean(seconds)))
}

fn task_seconds(column: &Column) -> f64 {
    task_parts(column).map(|(_, seconds)| seconds).sum()
}

fn bar(column: &Column, longest: f64) -> Value {
    let parts = task_parts(column).filter(|&(_, seconds)| seconds > 0.0).map(|(part, seconds)| {
        json!({"part": part, "width": format!("{:.2}", 100.0 * seconds / longest), "time": duration(seconds)})
    });
    json!({"name": name(&column.totals.name), "total": duration(task_seconds(column)), "parts": parts.collect::<Value>()})
}
