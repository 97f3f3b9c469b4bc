//! How a model's dialect follows what its provider turns down.
//!
//! Providers have no codes for these complaints, so their words are read. A wrong reading costs one
//! more attempt, whose own failure is then reported.

use std::sync::atomic::Ordering;

use reqwest::StatusCode;
use serde_json::Value;
use warpline_core::model::{ChatRequest, ModelReply, ModelRequest};

use crate::PreparedRequest;
use crate::classify::Complaint;
use crate::model::Model;
use crate::protocol::{Dialect, Lesson, Route};

/// One or two requests may have failed by chance.
const FAILURES_TO_DROP_MARKS: u32 = 3;

/// What is known of a model's server.
pub(crate) struct Learned {
    dialect: Dialect,
    /// Whether any reply has been received and decoded.
    has_answered: bool,
    /// The schemas that the provider has refused to enforce.
    unenforced: Vec<Value>,
    /// Whether it takes marks or a key for its cache, once a reply has shown that.
    takes_marks: Option<bool>,
    /// How many requests have failed with them and then succeeded without.
    failures_with_marks: u32,
}

impl Learned {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            has_answered: false,
            unenforced: Vec::new(),
            takes_marks: None,
            failures_with_marks: 0,
        }
    }
}

impl Model {
    /// Turns streaming off, unless the user has set `stream`. Returns whether that is a change.
    pub(crate) fn stop_streaming(&self) -> bool {
        self.stream.is_none() && std::mem::take(&mut self.learned.lock().dialect.streams)
    }
}

impl PreparedRequest {
    pub(crate) fn chat(&self) -> Option<&ChatRequest> {
        match &*self.request {
            ModelRequest::Chat(chat) => Some(chat),
            _ => None,
        }
    }

    fn schema(&self) -> Option<&Value> {
        self.chat()?.response_schema.as_ref()
    }

    pub(crate) fn dialect(&self, has_marks: bool) -> Dialect {
        let learned = self.model.learned.lock();
        let own_cap = self.corrections.default_cap.load(Ordering::Relaxed);
        Dialect {
            default_cap: learned.dialect.default_cap.min(own_cap),
            enforces_schema: (self.schema())
                .is_none_or(|schema| !learned.unenforced.contains(schema)),
            is_marked: has_marks
                && learned
                    .takes_marks
                    .unwrap_or(!self.corrections.is_unmarked.load(Ordering::Relaxed)),
            ..learned.dialect
        }
    }

    /// Notes a reply that was received and decoded.
    pub(crate) fn note_answer(&self, sent: Dialect) {
        let learned = &mut *self.model.learned.lock();
        learned.has_answered = true;
        let has_failed_with_marks =
            !sent.is_marked && self.corrections.is_unmarked.load(Ordering::Relaxed);
        learned.failures_with_marks = learned
            .failures_with_marks
            .saturating_add(has_failed_with_marks.into());
        match learned.takes_marks {
            None if sent.is_marked => learned.takes_marks = Some(true),
            None if learned.failures_with_marks >= FAILURES_TO_DROP_MARKS => {
                learned.takes_marks = Some(false);
                tracing::info!(
                    "model `{}` fails with marks or keys for its cache, so it gets no more",
                    self.model.alias
                );
            }
            _ => {}
        }
    }

    /// Applies what an attempt in the dialect `sent` has shown. Other attempts may have shown it too.
    pub(crate) fn learn(&self, lesson: Lesson, sent: Dialect) {
        let Learned {
            dialect,
            unenforced,
            ..
        } = &mut *self.model.learned.lock();
        let lower_cap = sent.lower_cap().unwrap_or(sent.default_cap);
        match lesson {
            Lesson::Route(route) => dialect.route = route,
            Lesson::NoStreaming => dialect.streams = false,
            Lesson::NoUsageOption => dialect.asks_for_usage = false,
            Lesson::RenameCap => dialect.renames_cap = true,
            Lesson::LowerCap => dialect.default_cap = dialect.default_cap.min(lower_cap),
            Lesson::LowerOwnCap => self
                .corrections
                .default_cap
                .store(lower_cap, Ordering::Relaxed),
            Lesson::NoMarks => self.corrections.is_unmarked.store(true, Ordering::Relaxed),
            Lesson::ShowThinking => dialect.shows_thinking = true,
            Lesson::UnenforcedSchema => {
                let schema = self.schema().filter(|schema| !unenforced.contains(schema));
                unenforced.extend(schema.cloned());
            }
        }
        tracing::debug!(
            "model `{}` is asked in another way: {lesson:?}",
            self.model.alias
        );
    }

    pub(crate) fn lesson_of_rejection(
        &self,
        sent: Dialect,
        status: StatusCode,
        complaint: &Complaint,
    ) -> Option<Lesson> {
        let model = &*self.model;
        let is_unknown = matches!(status.as_u16(), 404 | 405);
        let is_invalid = matches!(status.as_u16(), 400 | 422);
        if (is_unknown || is_invalid) && model.parameters.route.is_none() {
            match (sent.route, &*self.request) {
                (Route::Chat, _) if complaint.contains("v1/responses") => {
                    return Some(Lesson::Route(Route::Responses));
                }
                (Route::ImagesByChat, ModelRequest::Image(image))
                    if image.context.is_empty()
                        && !model.learned.lock().has_answered
                        && (is_unknown
                            || complaint.names(&["chat", "chatcompletion", "endpoint"])) =>
                {
                    return Some(Lesson::Route(Route::Images));
                }
                _ => {}
            }
        }
        let chat = self.chat().filter(|_| is_invalid)?;
        let names_usage = complaint.names(&["stream_options", "include_usage"]);
        let names_stream = names_usage || complaint.names(&["stream", "streaming"]);
        let has_default_cap = sent.route == Route::Messages
            && chat.max_tokens.is_none()
            && !model.extra_body.contains_key("max_tokens")
            && sent.lower_cap().is_some();
        // Prefer not streaming to dropping `stream_options`: a plain reply still has token counts.
        if sent.streams && names_stream && model.stream.is_none() {
            Some(Lesson::NoStreaming)
        } else if sent.streams && sent.asks_for_usage && names_usage {
            Some(Lesson::NoUsageOption)
        } else if sent.route == Route::Chat
            && !sent.renames_cap
            && complaint.names(&["unsupported", "supported"])
            && complaint.names(&["max_completion_tokens"])
        {
            Some(Lesson::RenameCap)
        } else if has_default_cap && complaint.names(&["context"]) {
            Some(Lesson::LowerOwnCap)
        } else if has_default_cap && complaint.names(&["max_tokens"]) {
            Some(Lesson::LowerCap)
        } else if sent.enforces_schema
            && chat.response_schema.is_some()
            && complaint.names(&["schema", "output_config"])
        {
            Some(Lesson::UnenforcedSchema)
        } else if sent.is_marked && model.learned.lock().takes_marks != Some(true) {
            Some(Lesson::NoMarks)
        } else {
            None
        }
    }

    /// Stops streaming for a model that has never answered: its server may finish only plain replies.
    pub(crate) fn lesson_of_unfinished_stream(&self, sent: Dialect) -> Option<Lesson> {
        let is_untried = self.model.stream.is_none() && !self.model.learned.lock().has_answered;
        (sent.streams && is_untried).then_some(Lesson::NoStreaming)
    }

    /// Whether it wants Claude's thinking without asking for the text, which newer models then leave out.
    pub(crate) fn may_lose_thinking(&self, sent: Dialect) -> bool {
        let thinking = self.model.extra_body.get("thinking");
        sent.route == Route::Messages
            && !sent.shows_thinking
            && self.chat().is_some_and(|chat| chat.wants_reasoning)
            && thinking.is_none_or(|thinking| thinking["display"].is_null())
    }
}

pub(crate) fn has_empty_thinking(reply: &ModelReply) -> bool {
    matches!(reply, ModelReply::Chat(chat) if chat.reasoning.as_deref() == Some(""))
}
