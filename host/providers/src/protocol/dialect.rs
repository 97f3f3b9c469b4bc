//! The ways in which servers of one protocol differ, and what their replies teach about them.

use serde::{Deserialize, Serialize};

use super::Route;

/// The default `max_tokens`, which Anthropic requires. It is high: thinking counts, and unused is free.
pub(super) const DEFAULT_CAP: u32 = 32_000;
/// The min to which the default cap is lowered. Every model allows it.
pub(super) const LEAST_DEFAULT_CAP: u32 = 4096;

/// How one request is put on the wire. None of it is part of the request's identity. The outbox stores
/// it with each request of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub route: Route,
    pub streams: bool,
    /// Whether a chat stream is asked for its token counts.
    pub asks_for_usage: bool,
    /// Whether the cap on output tokens is sent as `max_completion_tokens`.
    pub renames_cap: bool,
    /// The `max_tokens` that is sent to Anthropic when the user sets none.
    pub default_cap: u32,
    /// Whether the provider is asked to enforce the schema.
    pub enforces_schema: bool,
    /// Whether Claude is asked for the text of its thinking.
    pub shows_thinking: bool,
    /// Whether it carries marks or a key for the provider's cache.
    pub is_marked: bool,
}

/// A change of dialect after which a request is worth sending again. None is ever undone, so a
/// request is sent again only a few times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lesson {
    Route(Route),
    NoStreaming,
    NoUsageOption,
    RenameCap,
    /// The model allows fewer output tokens than the default cap.
    LowerCap,
    /// This request's input leaves no room for the default cap.
    LowerOwnCap,
    UnenforcedSchema,
    ShowThinking,
    /// The server may not know cache marks. If some requests then succeed without, no other is marked.
    NoMarks,
}

impl Dialect {
    pub(crate) fn new(route: Route, streams: bool) -> Self {
        Self {
            route,
            streams,
            asks_for_usage: true,
            renames_cap: false,
            default_cap: DEFAULT_CAP,
            enforces_schema: true,
            shows_thinking: false,
            is_marked: false,
        }
    }

    /// The next default cap to try, if any is left.
    pub(crate) fn lower_cap(self) -> Option<u32> {
        (self.default_cap > LEAST_DEFAULT_CAP)
            .then(|| (self.default_cap / 2).max(LEAST_DEFAULT_CAP))
    }
}
