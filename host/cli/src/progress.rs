//! A run's progress on standard error: bars for a terminal, plain lines for a pipe.

use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use console::measure_text_width;
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use warpline_config::RunConfig;
use warpline_engine::{BatchProgress, Control, Progress};
use warpline_text::excerpt;

use crate::batches::batches;
use crate::table::{count, counted};
use crate::terminal;

const REDRAW: Duration = Duration::from_millis(200);
/// Rates cover this much of the past, so that they follow a provider that slows down.
const RATE_WINDOW: Duration = Duration::from_secs(30);
/// How long lines pause while batches are under way and nothing changes.
const QUIET_WAIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
pub(crate) enum Display {
    Bars,
    Lines { every: Duration },
}

impl Display {
    pub(crate) fn choose(config: &RunConfig) -> Self {
        if config.display_tui != Some(false) && !terminal::BARS.is_hidden() {
            Self::Bars
        } else {
            Self::Lines {
                every: Duration::from_secs_f64(config.progress_interval).max(REDRAW),
            }
        }
    }

    /// Reports from another thread, so that a slow reader never holds up a request.
    pub(crate) fn during<T>(self, control: &Control, run: impl FnOnce() -> T) -> T {
        std::thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            scope.spawn(move || {
                let (mut meter, mut bars) = (Meter::new(Instant::now()), Vec::new());
                let mut reported = (BatchProgress::default(), Instant::now());
                let pause = if let Self::Lines { every } = self {
                    every
                } else {
                    REDRAW
                };
                while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    let (waiting, in_flight) = (control.batches(), control.requests_in_flight());
                    let progress = control.progress();
                    let is_idle = in_flight + waiting.batches + progress.local_tasks == 0;
                    let mut gauges = meter.read(&progress, is_idle, Instant::now());
                    if in_flight > 0 {
                        gauges[0].remark +=
                            &format!(", {} in flight", counted(in_flight, "request"));
                    }
                    if let Some(paid) = control.costs().paid() {
                        gauges[0].remark += &format!(", {paid}");
                    }
                    gauges.extend((waiting.batches > 0).then(|| Gauge::of_batches(waiting)));
                    match self {
                        Self::Bars => draw(&gauges, &mut bars),
                        // A batch may take a day, and its log should not fill up meanwhile.
                        Self::Lines { .. }
                            if waiting.batches > 0
                                && reported.0 == waiting
                                && reported.1.elapsed() < QUIET_WAIT => {}
                        Self::Lines { .. } => {
                            reported = (waiting, Instant::now());
                            terminal::note(line(&gauges));
                        }
                    }
                }
                bars.iter().for_each(ProgressBar::finish_and_clear);
            });
            run()
        })
    }
}

/// How far one column, or the whole run, has come.
struct Gauge {
    name: String,
    done: u64,
    total: u64,
    remark: String,
}

impl Gauge {
    fn of_batches(waiting: BatchProgress) -> Self {
        let under_way = format!("{} under way", batches(waiting.batches));
        Self {
            name: "batched requests".into(),
            done: waiting.finished,
            total: waiting.requests,
            remark: with_count(under_way, waiting.unsent, "requests not sent yet"),
        }
    }
}

struct Meter {
    started: Instant,
    /// The cells that each column had finished, oldest first.
    past: VecDeque<(Instant, Vec<u64>)>,
}

impl Meter {
    fn new(started: Instant) -> Self {
        Self {
            started,
            past: [(started, Vec::new())].into(),
        }
    }

    /// `is_idle` says that no request, batch or local task is under way.
    fn read(&mut self, progress: &Progress, is_idle: bool, now: Instant) -> Vec<Gauge> {
        self.past.push_back((
            now,
            progress.columns.iter().map(|column| column.done).collect(),
        ));
        while now - self.past[1].0 >= RATE_WINDOW {
            self.past.pop_front();
        }
        let (then, done_then) = &self.past[0];
        let totals = progress.expected_rows();
        let elapsed = format!("{} so far", FormattedDuration(now - self.started));
        let name = match progress.steps.is_empty() {
            true => "rows finished",
            false => "roots finished",
        };
        let rows = Gauge {
            name: name.into(),
            done: progress.roots_finished,
            total: progress.rows,
            remark: match progress.columns.is_empty() {
                true => elapsed + ", checking the models and servers",
                false => with_count(elapsed, progress.rows_dropped, "dropped"),
            },
        };
        let steps = progress
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.rows_in + step.rows_out > 0);
        let steps = steps.map(|(number, step)| {
            let gauge = Gauge {
                name: format!("step {}", step.kind.name_at(number)),
                done: step.rows_in,
                total: totals[number].max(step.rows_in),
                remark: format!("{} out", count(step.rows_out)),
            };
            (number, gauge)
        });
        let columns = progress
            .columns
            .iter()
            .enumerate()
            .filter(|(_, column)| !column.is_step);
        let columns = columns.map(|(index, column)| {
            let total = totals.get(column.step).copied().unwrap_or(totals[0]);
            let recent = column
                .done
                .saturating_sub(done_then.get(index).copied().unwrap_or(0));
            let pace = pace(
                recent as f64 / (now - *then).as_secs_f64(),
                total.saturating_sub(column.done),
            );
            let pace = pace.unwrap_or_else(|| match column.done {
                _ if is_idle => "waiting".into(),
                0 => "none yet".into(),
                _ => "none lately".into(),
            });
            let gauge = Gauge {
                name: excerpt(&column.name, 30),
                done: column.done.min(total),
                total,
                remark: with_count(pace, column.failed, "failed"),
            };
            (column.step, gauge)
        });
        let mut gauges = Vec::from_iter(columns.chain(steps));
        gauges.sort_by_key(|(step, _)| *step);
        [rows]
            .into_iter()
            .chain(gauges.into_iter().map(|(_, gauge)| gauge))
            .collect()
    }
}

/// `None` if no cell has finished lately.
fn pace(per_second: f64, left: u64) -> Option<String> {
    if left == 0 {
        return Some("done".into());
    }
    let time_left = Duration::try_from_secs_f64((left as f64 / per_second).ceil()).ok()?;
    let rate = match per_second {
        10.0.. => format!("{}/s", count(per_second.round() as u64)),
        1.0.. => format!("{per_second:.1}/s"),
        _ => format!("{:.1}/min", per_second * 60.0),
    };
    Some(format!("{rate}, {} left", FormattedDuration(time_left)))
}

fn with_count(remark: String, number: u64, what: &str) -> String {
    if number == 0 {
        remark
    } else {
        format!("{remark}, {} {what}", count(number))
    }
}

fn line(gauges: &[Gauge]) -> String {
    let part = |gauge: &Gauge| {
        format!(
            "{} {}/{} ({})",
            gauge.name,
            count(gauge.done),
            count(gauge.total),
            gauge.remark
        )
    };
    gauges.iter().map(part).collect::<Vec<_>>().join("; ")
}

fn draw(gauges: &[Gauge], bars: &mut Vec<ProgressBar>) {
    let names = gauges
        .iter()
        .map(|gauge| measure_text_width(&gauge.name))
        .max()
        .unwrap_or(0);
    let digits = gauges
        .iter()
        .map(|gauge| count(gauge.total).len())
        .max()
        .unwrap_or(0);
    let template = format!(
        "{{prefix:{names}}} {{bar:20.cyan/blue}} {{human_pos:>{digits}}}/{{human_len}}  {{wide_msg}}"
    );
    let Ok(style) = ProgressStyle::with_template(&template) else {
        return;
    };
    (bars.iter().skip(gauges.len())).for_each(ProgressBar::finish_and_clear);
    bars.resize_with(gauges.len(), || {
        terminal::BARS.add(ProgressBar::no_length())
    });
    for (bar, gauge) in bars.iter().zip(gauges) {
        bar.set_style(style.clone());
        bar.update(|state| {
            state.set_len(gauge.total);
            state.set_pos(gauge.done);
        });
        bar.set_prefix(gauge.name.clone());
        bar.set_message(gauge.remark.clone());
    }
}

#[cfg(test)]
mod tests {
    use warpline_engine::ColumnProgress;

    use super::*;

    #[test]
    fn the_rate_follows_the_recent_past() {
        let start = Instant::now();
        let mut meter = Meter::new(start);
        let mut read = |second, done, is_idle| {
            let (mut progress, mut column) = (Progress::default(), ColumnProgress::default());
            (column.name, column.done, column.failed) = ("answer".into(), done, 1);
            (progress.rows, progress.rows_dropped, progress.columns) = (2001, 1, vec![column]);
            progress.roots_finished = done;
            line(&meter.read(&progress, is_idle, start + Duration::from_secs(second)))
        };
        assert!(read(5, 0, false).ends_with("(none yet, 1 failed)"));
        assert_eq!(
            read(10, 1000, false),
            "rows finished 1,000/2,001 (00:00:10 so far, 1 dropped); answer 1,000/2,000 (100/s, 00:00:10 left, 1 failed)"
        );
        assert!(read(70, 1030, false).ends_with("(30.0/min, 00:32:20 left, 1 failed)"));
        assert!(read(120, 1030, false).ends_with("(none lately, 1 failed)"));
        assert!(read(130, 1030, true).ends_with("(waiting, 1 failed)"));
        assert!(read(140, 2000, true).ends_with("(done, 1 failed)"));
    }
}
