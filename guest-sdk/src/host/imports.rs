use super::bindings::warpline::generator as wit;
use crate::models::Part;
use crate::{Chat, Error, HttpRequest, Media, Result, ToolCall, json};

pub(crate) use wit::diagnostics::{Level, log};
pub(crate) use wit::grants::{environment_variable, list_folder, read_file};
pub(crate) use wit::http::HttpResponse;
pub(crate) use wit::models::{ChatReply, EmbeddingReply};
pub(crate) use wit::rows::Row;

pub(crate) fn error(failure: wit::rows::Failure) -> Error {
    Error {
        code: failure.code,
        message: failure.message,
        retryable: failure.retryable,
    }
}

pub(crate) fn fail(row: &Row, error: Error) {
    row.fail(&wit::rows::Failure {
        code: error.code,
        message: error.message,
        retryable: error.retryable,
    });
}

pub(crate) struct Conversation(wit::models::ChatRequest);

impl Conversation {
    pub(crate) fn new(chat: &Chat) -> Self {
        let request = wit::models::ChatRequest::new(&chat.alias);
        let lower = |media: &Media| match media.clone() {
            Media::Bytes(bytes) => wit::models::Media::Bytes(bytes),
            Media::Reference(text) => wit::models::Media::Reference(text),
        };
        for part in &chat.parts {
            match part {
                Part::System(text) => request.add_system(text),
                Part::User(text) => request.add_user(text),
                Part::Assistant(text) => request.add_assistant(text),
                Part::Image(image) => request.add_image(&lower(image)),
                Part::Audio(audio) => request.add_audio(&lower(audio)),
                Part::History(messages) => request.add_history(&json!(messages).to_string()),
            }
        }
        if let Some(temperature) = chat.temperature {
            request.set_temperature(temperature);
        }
        if let Some(top_p) = chat.top_p {
            request.set_top_p(top_p);
        }
        if let Some(tokens) = chat.max_tokens {
            request.set_max_tokens(tokens);
        }
        if let Some(schema) = &chat.json_schema {
            request.set_json_schema(&schema.to_string());
        }
        if chat.keeps_reasoning {
            request.keep_reasoning();
        }
        Self(request)
    }

    pub(crate) fn offer_tools(&mut self, chat: &Chat) {
        self.0.offer_tools();
        for tool in &chat.tools {
            (self.0).add_tool(&tool.name, &tool.description, &tool.parameters.to_string());
        }
        if let Some(turns) = chat.max_tool_turns {
            self.0.set_max_tool_turns(turns);
        }
    }

    pub(crate) fn send(&self, row: &Row) -> ChatReply {
        self.0.send(row)
    }

    pub(crate) fn take_turn(
        &mut self,
        reply: &ChatReply,
        row: &Row,
    ) -> Result<Option<Vec<ToolCall>>> {
        let lift = |wit::models::ToolCall {
                        id,
                        name,
                        arguments,
                    }| ToolCall {
            id,
            name,
            arguments,
        };
        let calls = self.0.take_turn(reply, row).map_err(error)?;
        Ok(calls.map(|calls| calls.into_iter().map(lift).collect()))
    }

    pub(crate) fn add_tool_result(&mut self, id: &str, text: &str) {
        self.0.add_tool_result(id, text);
    }
}

pub(crate) fn embed<'a>(
    row: &Row,
    alias: &str,
    texts: impl Iterator<Item = &'a str>,
) -> EmbeddingReply {
    let request = wit::models::EmbeddingRequest::new(alias);
    texts.for_each(|text| request.add_text(text));
    request.send(row)
}

pub(crate) fn http(row: &Row, http: &HttpRequest) -> HttpResponse {
    let request = wit::http::HttpRequest::new(&http.method, &http.url);
    for (name, value) in &http.headers {
        request.add_header(name, value);
    }
    request.set_body(&http.body);
    request.send(row)
}
