use super::bindings::warpline::generator as wit;
use crate::models::Role;
use crate::{Chat, Error, HttpRequest};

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

pub(crate) fn chat(row: &Row, chat: &Chat) -> ChatReply {
    let request = wit::models::ChatRequest::new(&chat.alias);
    for (role, text) in &chat.messages {
        match role {
            Role::System => request.add_system(text),
            Role::User => request.add_user(text),
            Role::Assistant => request.add_assistant(text),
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
    request.send(row)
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
