//! Talking to a model until its answer can be used: tool calls, corrections and restarts.

use std::sync::Arc;

use futures::future;
use warpline_core::model::{ChatReply, ChatRequest, Message, ToolCall};
use warpline_core::{Calls, Failure, Reason, ToolSet};

use crate::{ToolAnswer, Toolbox};

pub struct Conversation {
    pub alias: String,
    /// What each request has besides its messages and tools.
    pub settings: ChatRequest,
    pub tools: Option<Arc<dyn ToolSet>>,
    /// Whether an answer may look like a tool call that is written as JSON.
    pub may_describe_a_call: bool,
    pub most_corrections: u32,
    pub most_restarts: u32,
}

impl Conversation {
    /// Returns what `read` makes of the answer, and the reply that gave it. `messages` ends as what led
    /// up to that.
    pub async fn hold<T>(
        &self,
        messages: &mut Vec<Message>,
        mut calls: Calls,
        read: impl Fn(&str) -> Result<T, Failure>,
    ) -> Result<(T, ChatReply), Failure> {
        let toolbox = (self.tools.clone())
            .map(|set| Toolbox::new(Some(set), &[], None))
            .transpose()?;
        // A restart keeps tool results, since calling a tool again may have effects.
        let mut restart_from = messages.len();
        let (mut tool_turns, mut corrections, mut restarts) = (0, 0, 0);
        loop {
            let mut request = ChatRequest {
                messages: messages.clone(),
                tools: toolbox
                    .as_ref()
                    .map_or_else(Vec::new, |tools| tools.offered().into()),
                ..self.settings.clone()
            };
            if tool_turns > 0 {
                // A choice that forces a call would never let the model answer.
                request.extra_body.shift_remove("tool_choice");
            }
            let mut reply = calls.chat(&self.alias, request).await?;
            let wants_tools = !reply.tool_calls.is_empty() && !reply.truncated;
            let answer = match toolbox.as_ref().filter(|_| wants_tools) {
                Some(toolbox) => match toolbox.refuse_to_go_on(tool_turns, &reply.tool_calls) {
                    Some(failure) => Err(failure),
                    None => {
                        let results =
                            results_of(toolbox, tool_turns, &reply.tool_calls, &mut calls);
                        let results = results.await?;
                        messages.push(Message::Assistant(reply));
                        messages.extend(results);
                        restart_from = messages.len();
                        tool_turns += 1;
                        continue;
                    }
                },
                None => {
                    let answer = self.text_of(&reply, toolbox.as_ref()).and_then(&read);
                    // A call that gets no result would make the next request invalid.
                    reply.tool_calls.clear();
                    reply.tool_turn = None;
                    answer
                }
            };
            let failure = match answer {
                Ok(value) => return Ok((value, reply)),
                Err(failure) => failure,
            };
            calls.note_unusable(&failure);
            if failure.reason == Reason::InvalidReply && corrections < self.most_corrections {
                corrections += 1;
                messages.push(Message::Assistant(reply));
                messages.push(Message::user(format!(
                    "That answer cannot be used: {failure}. Send the whole answer again, corrected."
                )));
            } else if restarts < self.most_restarts {
                restarts += 1;
                corrections = 0;
                messages.truncate(restart_from);
            } else {
                return Err(after_restarts(failure, restarts));
            }
        }
    }

    fn text_of<'a>(
        &self,
        reply: &'a ChatReply,
        toolbox: Option<&Toolbox>,
    ) -> Result<&'a str, Failure> {
        let text = reply.text()?;
        if let Some(toolbox) = toolbox {
            toolbox.check_is_no_written_call(text, self.may_describe_a_call)?;
        }
        Ok(text)
    }
}

/// One message for each call. Every call runs to its end, so that the journal has those that succeed.
async fn results_of(
    toolbox: &Toolbox,
    turns_taken: u32,
    asked: &[ToolCall],
    calls: &mut Calls,
) -> Result<Vec<Message>, Failure> {
    let results = asked.iter().map(|call| {
        let (call_id, answer) = (call.id.clone(), toolbox.answer(turns_taken, call, calls));
        async move {
            let ToolAnswer::Coming(content) = answer else {
                return Err(Failure::new(
                    Reason::Internal,
                    "a column has no tool of its own",
                ));
            };
            let content = content.await?;
            Ok(Message::Tool { call_id, content })
        }
    });
    future::join_all(Vec::from_iter(results))
        .await
        .into_iter()
        .collect()
}

fn after_restarts(mut failure: Failure, restarts: u32) -> Failure {
    if restarts > 0 {
        failure.message = format!(
            "{failure} (the last of {} attempts)",
            u64::from(restarts) + 1
        );
    }
    failure
}
