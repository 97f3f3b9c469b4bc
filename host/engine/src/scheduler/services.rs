//! The servers that columns call and that are no models, such as remote validators.

use std::time::Duration;

use tokio::time::Instant;

use super::{AsyncTaskScheduler, TICK};

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

impl AsyncTaskScheduler<'_> {
    /// Books a tick for each column that waits for its server, and warns of one in trouble.
    pub(super) fn watch_services(&mut self, now: Instant) {
        let waiting = (self.columns.iter_mut()).filter(|column| column.services.is_awaited());
        for column in waiting {
            let trouble = column.services.trouble();
            (self.around.telemetry).service_wait(column.tag, TICK, trouble.is_some());
            if let Some(trouble) = trouble
                && (column.service_warning).is_none_or(|at| now - at >= BETWEEN_WARNINGS)
            {
                column.service_warning = Some(now);
                let name = &column.name;
                tracing::warn!("the server that column `{name}` calls {trouble}; trying again");
            }
        }
    }

    /// Whether a task that calls no model is at work, and not held up by a server.
    pub(super) fn has_local_work(&self) -> bool {
        self.running.values().any(|running| {
            let column = &self.columns[running.task.work.column];
            let is_held_up = column.services.is_awaited() && running.calls.waits_for_a_service();
            !column.calls_model && !is_held_up
        })
    }

    pub(super) fn awaited_services(&self) -> impl Iterator<Item = String> {
        let waiting = (self.columns.iter()).filter(|column| column.services.is_awaited());
        waiting.map(|column| {
            let trouble = (column.services.trouble()).map(|trouble| format!(", which {trouble}"));
            let (name, trouble) = (&column.name, trouble.unwrap_or_default());
            format!("the server that column `{name}` calls{trouble}")
        })
    }
}
