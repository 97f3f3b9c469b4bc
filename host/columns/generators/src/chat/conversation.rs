use std::sync::Arc;

use futures::future;
use serde_json::Value;
use warpline_conversation::{ToolAnswer, Toolbox};
use warpline_core::model::{ChatReply, ChatRequest, Message, ToolCall};
use warpline_core::{Calls, Failure, Reason, ToolSet};

use super::form::Form;

/// How a column talks to its model until the answer has the right form.
pub(super) struct Conversation {
    pub(super) alias: String,
    pub(super) form: Form,
    pub(super) tools: Option<Arc<dyn ToolSet>>,
    pub(super) keeps_reasoning: bool,
    pub(super) most_corrections: u32,
    pub(super) most_restarts: u32,
}

impl Conversation {
    /// Returns the cell's value and the reply that gave it. `messages` ends as what led up to that.
    pub(super) async fn hold(
        &self,
        messages: &mut Vec<Message>,
        mut calls: Calls,
    ) -> Result<(Value, ChatReply), Failure> {
        let toolbox = (self.tools.clone())
            .map(|set| Toolbox::new(Some(set), &[], None))
            .transpose()?;
        // A restart keeps tool results, since calling a tool again may have effects.
        let mut restart_from = messages.len();
        let (mut tool_turns, mut corrections, mut restarts) = (0, 0, 0);
        loop {
            let request = ChatRequest {
                messages: messages.clone(),
                tools: toolbox
                    .as_ref()
                    .map_or_else(Vec::new, |tools| tools.offered().into()),
                response_schema: self.form.native_schema().cloned(),
                wants_reasoning: self.keeps_reasoning,
                ..ChatRequest::default()
            };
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
                    let answer = self.read(&reply, toolbox.as_ref());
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
            if !reply.truncated {
                calls.note_wrong_form();
            }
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

    fn read(&self, reply: &ChatReply, toolbox: Option<&Toolbox>) -> Result<Value, Failure> {
        let text = reply.text()?;
        if let Some(toolbox) = toolbox {
            toolbox.check_is_no_written_call(text, self.form.may_describe_a_call())?;
        }
        self.form.read(text)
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
