//! The turns in which a model calls tools.
//!
//! The guest asks for each turn, and the host does not loop by itself. So a row's calls are numbered in
//! the guest's own order, whichever of several conversations is answered first.

use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use serde_json::Value;
use warpline_conversation::{ToolAnswer, Toolbox};
use warpline_core::Recovery;
use warpline_core::model::{ChatReply, Message};
use warpline_text::excerpt;
use wasmtime::component::Resource;
use wasmtime::{Result, bail};

use super::calls::CallResult;
use super::chat::{Chat, ChatDraft, reply_bytes};
use super::{GuestResult, State, invalid_request, rows};
use crate::contract::wit::models as wit;
use crate::contract::wit::rows::Failure as Refusal;
use crate::description::Layout;
use crate::tools::OwnTool;

/// The tools of one conversation, and how far it has come.
#[derive(Clone, Default)]
pub(super) struct Tools {
    pub(super) offers_those_of_column: bool,
    pub(super) added: Vec<Arc<OwnTool>>,
    pub(super) most_turns: Option<u32>,
    turns_taken: u32,
    /// The id of each call that awaits the plugin's result, and the place of its message.
    unanswered: Vec<(String, usize)>,
}

impl Tools {
    /// `None` if no tool is offered.
    pub(super) fn toolbox(&self, layout: &Layout) -> Result<Option<Toolbox>, Refusal> {
        let set = layout
            .tool_set
            .clone()
            .filter(|_| self.offers_those_of_column);
        let own = Vec::from_iter(self.own(layout).map(|own| own.tool.clone()));
        (set.is_some() || !own.is_empty())
            .then(|| Toolbox::new(set, &own, self.most_turns))
            .transpose()
            .map_err(|failure| invalid_request(failure.message))
    }

    pub(super) fn check_all_are_answered(&self) -> Result<(), String> {
        match self.unanswered.first() {
            Some((id, _)) => Err(format!("the tool call `{}` has no result", excerpt(id, 64))),
            None => Ok(()),
        }
    }

    fn own<'a>(&'a self, layout: &'a Layout) -> impl Iterator<Item = &'a Arc<OwnTool>> {
        let of_column = layout
            .own_tools
            .iter()
            .filter(|_| self.offers_those_of_column);
        of_column.chain(&self.added)
    }
}

impl Chat {
    pub(super) fn fill_in_result(&mut self, id: &str, text: String) -> Result<()> {
        let Some(open) = self
            .tools
            .unanswered
            .iter()
            .position(|(open, _)| open == id)
        else {
            bail!(
                "it gave a result for `{}`, which is no open tool call",
                excerpt(id, 64)
            );
        };
        let (call_id, place) = self.tools.unanswered.remove(open);
        self.request.messages[place] = Message::Tool {
            call_id,
            content: text,
        };
        Ok(())
    }
}

impl State {
    /// Adds `reply` and its results to the conversation, and gives the calls that are the plugin's own.
    pub(super) async fn answer_tools(
        &mut self,
        chat: &Resource<ChatDraft>,
        reply: ChatReply,
        row: &Resource<wit::Row>,
    ) -> GuestResult<Option<Vec<wit::ToolCall>>> {
        let (index, layout) = (rows::index(row), self.role.work()?.layout.clone());
        let tools = self.handles.get(chat)?.request.tools.clone();
        let wants_tools = !reply.tool_calls.is_empty() && !reply.truncated;
        let Some(toolbox) = tools
            .toolbox(&layout)
            .ok()
            .flatten()
            .filter(|_| wants_tools)
        else {
            return Ok(Ok(None));
        };
        if let Some(failure) = toolbox.refuse_to_go_on(tools.turns_taken, &reply.tool_calls) {
            self.role.work()?.note_failure(index, failure.reason);
            return Ok(Err((&failure.recover_by(Recovery::Retry)).into()));
        }

        let (mut results, mut coming, mut own_calls) = (Vec::new(), Vec::new(), Vec::new());
        for (position, call) in reply.tool_calls.iter().enumerate() {
            let mut content = String::new();
            match toolbox.answer(tools.turns_taken, call, self.role.work()?.calls(index)) {
                ToolAnswer::Coming(text) => {
                    let start = |_: &mut _| Ok(text.map_ok(CallResult::Tool).boxed());
                    coming.push((position, self.send_call(row, call.arguments.len(), start)?));
                }
                ToolAnswer::Own(arguments) => {
                    let arguments = Value::Object(arguments);
                    let mut named = tools.own(&layout).filter(|own| own.tool.name == call.name);
                    match named.try_for_each(|own| own.arguments.check(&arguments)) {
                        Ok(()) => own_calls.push((
                            position,
                            wit::ToolCall {
                                id: call.id.clone(),
                                name: call.name.clone(),
                                arguments: arguments.to_string(),
                            },
                        )),
                        Err(cause) => content = Toolbox::error_text(&format!("the call {cause}")),
                    }
                }
            }
            results.push((call.id.clone(), content));
        }
        let mut failure = None;
        for (position, pending) in coming {
            let text =
                self.await_call(Resource::new_borrow(pending.rep()), |answer| match answer {
                    CallResult::Tool(text) => Some(Ok(text.clone())),
                    _ => None,
                });
            match text.await? {
                Ok(text) => results[position].1 = text,
                Err(failed) => failure = failure.or(Some(failed)),
            }
            self.cancel_call(pending)?;
        }
        if let Some(failure) = failure {
            return Ok(Err(failure));
        }

        let bytes = reply_bytes(&reply) + results.iter().map(|(_, text)| text.len()).sum::<usize>();
        let chat = self.extend(chat, bytes)?;
        chat.end_media();
        let messages = &mut chat.request.messages;
        messages.push(Message::Assistant(reply));
        let places =
            (own_calls.iter()).map(|(position, call)| (call.id.clone(), messages.len() + position));
        chat.tools.unanswered.extend(places);
        chat.tools.turns_taken += 1;
        messages.extend(
            results
                .into_iter()
                .map(|(call_id, content)| Message::Tool { call_id, content }),
        );
        Ok(Ok(Some(
            own_calls.into_iter().map(|(_, call)| call).collect(),
        )))
    }
}
