//! Calls to chat models.

use std::mem;
use std::sync::Arc;

use futures::{FutureExt, TryFutureExt};
use serde_json::Value;
use warpline_conversation::media::Modality;
use warpline_conversation::{Toolbox, history, trace};
use warpline_core::model::{Block, ChatReply, ChatRequest, Message};
use warpline_core::{Failure, Reason, Recovery};
use warpline_text::reply::{check_is_no_echo, read_fitting_json};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::calls::{CallResult, Pending};
use super::turns::Tools;
use super::{Draft, GuestResult, State, invalid_request};
use crate::contract::wit::models as wit;
use crate::contract::wit::rows::Failure as Refusal;
use crate::schema::ValueSchema;
use crate::tools::OwnTool;

#[allow(unreachable_pub)]
#[derive(Clone, Default)]
pub struct Chat {
    alias: String,
    pub(super) request: ChatRequest,
    /// The reply's JSON Schema, as text.
    schema: Option<String>,
    /// What goes before the next text from the user.
    pub(super) media: Vec<Block>,
    pub(super) tools: Tools,
    /// The first thing that could not be added. It is reported when the request is sent.
    pub(super) refusal: Option<Refusal>,
}

#[allow(unreachable_pub)]
pub type ChatDraft = Draft<Chat>;

/// A reply, with what its trace needs.
pub(super) struct Answered {
    asked: Vec<Message>,
    pub(super) reply: ChatReply,
    text: Result<String, Failure>,
}

impl Answered {
    pub(super) fn bytes(&self) -> usize {
        self.text.as_ref().map_or(0, String::len) + reply_bytes(&self.reply)
    }
}

pub(super) fn reply_bytes(reply: &ChatReply) -> usize {
    let arguments = reply.tool_calls.iter().map(|call| &call.arguments);
    // The provider's own form of a turn repeats all of it.
    let copies = 1 + usize::from(reply.tool_turn.is_some());
    copies
        * ([&reply.content]
            .into_iter()
            .chain(&reply.reasoning)
            .chain(arguments))
        .map(String::len)
        .sum::<usize>()
}

struct ReplySchema {
    document: Value,
    compiled: ValueSchema,
}

impl Chat {
    /// Puts media that no text has followed in a message of their own.
    pub(super) fn end_media(&mut self) {
        if !self.media.is_empty() {
            (self.request.messages).push(Message::User(mem::take(&mut self.media)));
        }
    }

    fn finish(mut self) -> Result<(ChatRequest, Option<ReplySchema>), String> {
        self.end_media();
        self.tools.check_all_are_answered()?;
        let mut request = self.request;
        if request.messages.is_empty() {
            return Err("a chat request needs a message".into());
        }
        let mut numbers = [request.temperature, request.top_p].into_iter().flatten();
        if numbers.any(|number| !(number.is_finite() && number >= 0.0)) {
            return Err("`temperature` and `top_p` must be finite and not negative".into());
        }
        if request.max_tokens == Some(0) {
            return Err("`max_tokens` must be at least 1".into());
        }
        let Some(text) = self.schema else {
            return Ok((request, None));
        };
        let document: Value = serde_json::from_str(&text)
            .map_err(|error| format!("the reply's schema is not JSON: {error}"))?;
        let compiled = ValueSchema::of_replies(&document)
            .map_err(|cause| format!("the reply's schema {cause}"))?;
        request.response_schema = Some(document.clone());
        Ok((request, Some(ReplySchema { document, compiled })))
    }
}

fn text_of(
    reply: &ChatReply,
    schema: Option<&ReplySchema>,
    toolbox: Option<&Toolbox>,
) -> Result<String, Failure> {
    let text = reply.text()?;
    if let Some(toolbox) = toolbox {
        toolbox.check_is_no_written_call(text, schema.is_some())?;
    }
    let Some(schema) = schema else {
        return Ok(text.into());
    };
    let value = read_fitting_json(text, |value| {
        check_is_no_echo(&value, &schema.document)?;
        (schema.compiled.check(&value)).map_err(|cause| format!("the reply {cause}"))?;
        Ok(value)
    });
    (value.map(|value| value.to_string()))
        .map_err(|cause| Failure::new(Reason::InvalidReply, cause))
}

impl State {
    fn add_message(
        &mut self,
        chat: &Resource<ChatDraft>,
        text: String,
        role: fn(String) -> Message,
    ) -> Result<()> {
        let chat = self.extend(chat, text.len())?;
        chat.end_media();
        chat.request.messages.push(role(text));
        Ok(())
    }

    /// Waits for a reply, and gives what `read` takes from it.
    pub(super) async fn await_reply<T>(
        &mut self,
        reply: Resource<Pending>,
        read: fn(&Answered) -> Result<T, &Failure>,
    ) -> GuestResult<T> {
        self.await_call(reply, |answer| match answer {
            CallResult::Chat(answered) => Some(read(answered)),
            _ => None,
        })
        .await
    }
}

impl wit::HostChatRequest for State {
    fn new(&mut self, alias: String) -> Result<Resource<ChatDraft>> {
        let bytes = alias.len();
        self.draft(
            Chat {
                alias,
                ..Chat::default()
            },
            bytes,
        )
    }

    fn add_system(&mut self, chat: Resource<ChatDraft>, text: String) -> Result<()> {
        self.add_message(&chat, text, Message::System)
    }

    fn add_user(&mut self, chat: Resource<ChatDraft>, text: String) -> Result<()> {
        let chat = self.extend(&chat, text.len())?;
        // Providers refuse an empty text beside media.
        if chat.media.is_empty() || !text.trim().is_empty() {
            chat.media.push(Block::Text(text));
        }
        chat.end_media();
        Ok(())
    }

    fn add_assistant(&mut self, chat: Resource<ChatDraft>, text: String) -> Result<()> {
        self.add_message(&chat, text, |content| {
            Message::Assistant(ChatReply {
                content,
                ..ChatReply::default()
            })
        })
    }

    fn set_temperature(&mut self, chat: Resource<ChatDraft>, temperature: f64) -> Result<()> {
        self.extend(&chat, 0)?.request.temperature = Some(temperature);
        Ok(())
    }

    fn set_top_p(&mut self, chat: Resource<ChatDraft>, top_p: f64) -> Result<()> {
        self.extend(&chat, 0)?.request.top_p = Some(top_p);
        Ok(())
    }

    fn set_max_tokens(&mut self, chat: Resource<ChatDraft>, tokens: u32) -> Result<()> {
        self.extend(&chat, 0)?.request.max_tokens = Some(tokens);
        Ok(())
    }

    fn set_json_schema(&mut self, chat: Resource<ChatDraft>, schema: String) -> Result<()> {
        let chat = self.extend(&chat, schema.len())?;
        chat.schema = Some(schema);
        Ok(())
    }

    async fn add_image(&mut self, chat: Resource<ChatDraft>, image: wit::Media) -> Result<()> {
        self.add_media(&chat, image, Modality::Image).await
    }

    async fn add_audio(&mut self, chat: Resource<ChatDraft>, audio: wit::Media) -> Result<()> {
        self.add_media(&chat, audio, Modality::Audio).await
    }

    fn add_history(&mut self, chat: Resource<ChatDraft>, messages: String) -> Result<()> {
        let granted = self.granted.clone();
        let chat = self.extend(&chat, 2 * messages.len())?;
        let read = serde_json::from_str(&messages)
            .map_err(|error| format!("is not JSON: {error}"))
            .and_then(|list| history::read(&list, &|address| granted.covers(address)));
        chat.end_media();
        match read {
            Ok(messages) => chat.request.messages.extend(messages),
            Err(cause) => {
                _ = chat
                    .refusal
                    .get_or_insert(invalid_request(format!("the history {cause}")))
            }
        }
        Ok(())
    }

    fn keep_reasoning(&mut self, chat: Resource<ChatDraft>) -> Result<()> {
        self.extend(&chat, 0)?.request.wants_reasoning = true;
        Ok(())
    }

    fn offer_tools(&mut self, chat: Resource<ChatDraft>) -> Result<()> {
        self.extend(&chat, 0)?.tools.offers_those_of_column = true;
        Ok(())
    }

    fn add_tool(
        &mut self,
        chat: Resource<ChatDraft>,
        name: String,
        description: String,
        parameters: String,
    ) -> Result<()> {
        // The schema is held both parsed and compiled.
        let chat = self.extend(
            &chat,
            name.len() + description.len() + 2 * super::rows::parsed_size(&parameters),
        )?;
        let tool = serde_json::from_str(&parameters)
            .map_err(|error| format!("a tool's schema is not JSON: {error}"))
            .and_then(|parameters| OwnTool::new(name, description, parameters));
        match tool {
            Ok(tool) => chat.tools.added.push(Arc::new(tool)),
            Err(cause) => _ = chat.refusal.get_or_insert(invalid_request(cause)),
        }
        Ok(())
    }

    fn set_max_tool_turns(&mut self, chat: Resource<ChatDraft>, turns: u32) -> Result<()> {
        self.extend(&chat, 0)?.tools.most_turns = Some(turns);
        Ok(())
    }

    async fn take_turn(
        &mut self,
        chat: Resource<ChatDraft>,
        reply: Resource<Pending>,
        row: Resource<wit::Row>,
    ) -> GuestResult<Option<Vec<wit::ToolCall>>> {
        match self
            .await_reply(reply, |answered| Ok(answered.reply.clone()))
            .await?
        {
            Ok(reply) => self.answer_tools(&chat, reply, &row).await,
            Err(failure) => Ok(Err(failure)),
        }
    }

    fn add_tool_result(
        &mut self,
        chat: Resource<ChatDraft>,
        call_id: String,
        text: String,
    ) -> Result<()> {
        self.extend(&chat, text.len())?
            .fill_in_result(&call_id, text)
    }

    fn send(
        &mut self,
        chat: Resource<ChatDraft>,
        row: Resource<wit::Row>,
    ) -> Result<Resource<Pending>> {
        let draft = self.handles.get(&chat)?;
        // The messages are held once to be sent, and once for the trace.
        let (mut chat, bytes) = (draft.request.clone(), 2 * draft.bytes);
        let declared = self.check_alias(&chat.alias)?;
        let toolbox = chat.tools.toolbox(&self.role.work()?.layout);
        self.send_call(&row, bytes, |calls| {
            declared?;
            chat.refusal.take().map_or(Ok(()), Err)?;
            let (alias, toolbox) = (chat.alias.clone(), toolbox?);
            let (mut request, schema) = chat.finish().map_err(invalid_request)?;
            request
                .tools
                .extend(toolbox.iter().flat_map(Toolbox::offered).cloned());
            let asked = request.messages.clone();
            let answer = calls.chat(&alias, request).map_ok(move |reply| {
                let text = text_of(&reply, schema.as_ref(), toolbox.as_ref());
                let text = text.map_err(|failure| failure.recover_by(Recovery::Retry));
                CallResult::Chat(Answered { asked, reply, text }.into())
            });
            Ok(answer.boxed())
        })
    }

    fn drop(&mut self, chat: Resource<ChatDraft>) -> Result<()> {
        self.discard(chat)
    }
}

impl wit::HostChatReply for State {
    async fn text(&mut self, reply: Resource<Pending>) -> GuestResult<String> {
        self.await_reply(reply, |answered| answered.text.as_ref().cloned())
            .await
    }

    async fn reasoning(&mut self, reply: Resource<Pending>) -> GuestResult<Option<String>> {
        self.await_reply(reply, |answered| Ok(answered.reply.thought()))
            .await
    }

    /// Like `text`, it fails unless the reply is a whole answer.
    async fn trace(&mut self, reply: Resource<Pending>) -> GuestResult<String> {
        self.await_reply(reply, |Answered { asked, reply, text }| {
            let messages = [asked, &[Message::Assistant(reply.clone())][..]].concat();
            text.as_ref().map(|_| trace::of(&messages).to_string())
        })
        .await
    }

    fn drop(&mut self, reply: Resource<Pending>) -> Result<()> {
        self.cancel_call(reply)
    }
}
