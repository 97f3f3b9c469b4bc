use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Media, Result, Row, Tool, ToolCall, Trace, host};

/// A conversation for a chat model. What is not set comes from the model's configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub(crate) alias: String,
    pub(crate) parts: Vec<Part>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) json_schema: Option<Value>,
    pub(crate) keeps_reasoning: bool,
    pub(crate) tools: Vec<Tool>,
    pub(crate) max_tool_turns: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Part {
    System(String),
    User(String),
    Assistant(String),
    Image(Media),
    Audio(Media),
    History(Trace),
}

impl Chat {
    /// `alias` must be one that [`Column::model`](crate::Column::model) declared.
    pub fn new(alias: &str) -> Self {
        Self {
            alias: alias.into(),
            ..Self::default()
        }
    }

    #[must_use]
    pub fn system(self, text: impl Into<String>) -> Self {
        self.with(Part::System(text.into()))
    }

    #[must_use]
    pub fn user(self, text: impl Into<String>) -> Self {
        self.with(Part::User(text.into()))
    }

    #[must_use]
    pub fn assistant(self, text: impl Into<String>) -> Self {
        self.with(Part::Assistant(text.into()))
    }

    /// The image goes before the text of the next [`user`](Self::user) message.
    #[must_use]
    pub fn image(self, image: impl Into<Media>) -> Self {
        self.with(Part::Image(image.into()))
    }

    /// The audio goes before the text of the next [`user`](Self::user) message.
    #[must_use]
    pub fn audio(self, audio: impl Into<Media>) -> Self {
        self.with(Part::Audio(audio.into()))
    }

    /// Adds earlier messages, such as a reply's [`trace`](ChatReply::trace).
    #[must_use]
    pub fn history(self, messages: Trace) -> Self {
        self.with(Part::History(messages))
    }

    /// Asks a model that hides its reasoning to send it.
    #[must_use]
    pub fn keep_reasoning(mut self) -> Self {
        self.keeps_reasoning = true;
        self
    }

    /// A tool for this conversation alone, beside the column's. Only [`converse`](Self::converse) offers it.
    #[must_use]
    pub fn tool(mut self, tool: Tool) -> Self {
        self.tools.push(tool);
        self
    }

    /// The most replies with tool calls, up to the job's `max_tool_call_turns`. It is 5 if neither is set.
    #[must_use]
    pub fn max_tool_turns(mut self, turns: u32) -> Self {
        self.max_tool_turns = Some(turns);
        self
    }

    #[must_use]
    pub fn temperature(mut self, temperature: f64) -> Self {
        self.temperature = Some(temperature);
        self
    }

    #[must_use]
    pub fn top_p(mut self, top_p: f64) -> Self {
        self.top_p = Some(top_p);
        self
    }

    /// The model's own `max_tokens` in the job is a ceiling on this.
    #[must_use]
    pub fn max_tokens(mut self, tokens: u32) -> Self {
        self.max_tokens = Some(tokens);
        self
    }

    /// Asks for JSON in the form of `T`. Read it with [`ChatReply::json`].
    #[must_use]
    pub fn answer_as<T: JsonSchema>(self) -> Self {
        self.json_schema(schemars::schema_for!(T).to_value())
    }

    /// Asks for JSON that meets `schema`. The host validates the reply.
    #[must_use]
    pub fn json_schema(mut self, schema: Value) -> Self {
        self.json_schema = Some(schema);
        self
    }

    /// Returns without waiting. To make several calls at once, send them all, then read the replies.
    pub fn send(&self, row: &Row) -> ChatReply {
        ChatReply(host::Conversation::new(self).send(&row.0))
    }

    /// Offers the column's tools, and goes on until the model answers. The host answers the calls of the
    /// job's tools, and `answer` gives the result of each other call. An error from it ends the conversation.
    pub fn converse(
        &self,
        row: &Row,
        mut answer: impl FnMut(&ToolCall) -> Result<String>,
    ) -> Result<ChatReply> {
        let mut conversation = host::Conversation::new(self);
        conversation.offer_tools(self);
        loop {
            let reply = conversation.send(&row.0);
            let Some(calls) = conversation.take_turn(&reply, &row.0)? else {
                return Ok(ChatReply(reply));
            };
            for call in calls {
                conversation.add_tool_result(&call.id, &answer(&call)?);
            }
        }
    }

    fn with(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }
}

/// A reply on its way. Its methods wait for it.
#[must_use = "dropping a reply cancels its call"]
pub struct ChatReply(host::ChatReply);

impl ChatReply {
    /// The trimmed answer, never empty or cut off.
    pub fn text(&self) -> Result<String> {
        self.0.text().map_err(host::error)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_str(&self.text()?)
            .map_err(|error| Error::retryable(format!("the reply has the wrong form: {error}")))
    }

    /// The model's reasoning, where it sent any.
    pub fn reasoning(&self) -> Result<Option<String>> {
        self.0.reasoning().map_err(host::error)
    }

    /// The whole conversation, with its tool calls and this answer.
    pub fn trace(&self) -> Result<Trace> {
        Ok(serde_json::from_str(&self.0.trace().map_err(host::error)?)?)
    }
}

/// Embeddings on their way.
#[must_use = "dropping a reply cancels its call"]
pub struct Embeddings(pub(crate) host::EmbeddingReply);

impl Embeddings {
    /// Waits for one vector for each text, in order.
    pub fn vectors(&self) -> Result<Vec<Vec<f64>>> {
        self.0.vectors().map_err(host::error)
    }
}
