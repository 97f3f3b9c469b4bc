use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result, Row, host};

/// A conversation for a chat model. What is not set comes from the model's configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chat {
    pub(crate) alias: String,
    pub(crate) messages: Vec<(Role, String)>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) max_tokens: Option<u32>,
    pub(crate) json_schema: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    System,
    User,
    Assistant,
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
        self.message(Role::System, text.into())
    }

    #[must_use]
    pub fn user(self, text: impl Into<String>) -> Self {
        self.message(Role::User, text.into())
    }

    #[must_use]
    pub fn assistant(self, text: impl Into<String>) -> Self {
        self.message(Role::Assistant, text.into())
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
        ChatReply(host::chat(&row.0, self))
    }

    fn message(mut self, role: Role, text: String) -> Self {
        self.messages.push((role, text));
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
