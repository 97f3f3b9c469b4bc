//! When a session started and ended.

use chrono::{DateTime, FixedOffset, NaiveDateTime};
use serde_json::Value;

use crate::text_cells::{DateOrder, timestamp};

/// The earliest and the latest of some ISO 8601 times, each as it was written.
#[derive(Default)]
pub(super) struct Span {
    first: Option<(NaiveDateTime, String)>,
    last: Option<(NaiveDateTime, String)>,
}

impl Span {
    /// What is not a time is passed over.
    pub(super) fn include(&mut self, time: &Value) {
        let Some(text) = time.as_str() else { return };
        let Some(moment) = moment(text) else { return };
        if self.first.as_ref().is_none_or(|(first, _)| moment < *first) {
            self.first = Some((moment, text.into()));
        }
        if self.last.as_ref().is_none_or(|(last, _)| moment > *last) {
            self.last = Some((moment, text.into()));
        }
    }

    pub(super) fn start(&self) -> Option<String> {
        self.first.as_ref().map(|(_, text)| text.clone())
    }

    pub(super) fn end(&self) -> Option<String> {
        self.last.as_ref().map(|(_, text)| text.clone())
    }
}

/// The time in UTC, which is also what one without a zone is taken for.
fn moment(text: &str) -> Option<NaiveDateTime> {
    let zoned = (text.parse::<DateTime<FixedOffset>>())
        .or_else(|_| DateTime::parse_from_str(text, "%FT%R%#z"));
    (zoned.ok().map(|time| time.naive_utc())).or_else(|| timestamp(text, DateOrder::Year))
}
