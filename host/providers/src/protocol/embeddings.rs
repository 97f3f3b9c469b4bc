use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use warpline_config::EncodingFormat;
use warpline_core::model::EmbeddingReply;

use super::body::{Body, Form};
use super::{Unusable, usage};
use crate::fault::Fault;

pub(super) fn encode(form: Form, texts: &[String]) -> Result<Vec<u8>, String> {
    if texts.is_empty() {
        return Err("got no text to embed".into());
    }
    Body::new(form)
        .field("input", texts)
        .field(
            "encoding_format",
            form.model
                .parameters
                .encoding_format
                .unwrap_or(EncodingFormat::Float),
        )
        .optional("dimensions", form.model.parameters.dimensions)
        .finish()
}

#[derive(Deserialize)]
struct WireReply<'a> {
    #[serde(borrow)]
    data: Option<Vec<Item<'a>>>,
    #[serde(borrow)]
    usage: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Item<'a> {
    index: Option<u64>,
    #[serde(borrow)]
    embedding: &'a RawValue,
}

pub(super) fn decode(body: &str, texts: usize) -> Result<EmbeddingReply, Unusable> {
    let answer: WireReply = serde_json::from_str(body)?;
    let mut items = answer.data.ok_or(Unusable::ErrorBody)?;
    if items.len() != texts {
        return Err(Fault::unreadable(format!(
            "it has {} embeddings for {texts} texts",
            items.len()
        ))
        .into());
    }
    items.sort_by_key(|item| item.index);
    // Some servers number none, or all alike. Any other repeat leaves it unclear whose vector is whose.
    let numbers = items.chunk_by(|a, b| a.index == b.index).count();
    if numbers != texts && numbers != 1 {
        return Err(Fault::unreadable("two of its embeddings have the same index").into());
    }
    let embeddings = items
        .iter()
        .map(|item| vector(item.embedding.get()))
        .collect::<Result<_, _>>()?;
    Ok(EmbeddingReply {
        embeddings,
        usage: usage(answer.usage),
    })
}

/// Reads a vector as base64 or as a list, whichever came, since servers may ignore `encoding_format`.
fn vector(json: &str) -> Result<Vec<f64>, Unusable> {
    let vector: Vec<f64> = if json.starts_with('"') {
        let packed = BASE64_STANDARD
            .decode(serde_json::from_str::<String>(json)?)
            .map_err(Fault::unreadable)?;
        let (floats, []) = packed.as_chunks() else {
            return Err(Fault::unreadable("an embedding ends in the middle of a number").into());
        };
        floats
            .iter()
            .map(|bytes| f32::from_le_bytes(*bytes).into())
            .collect()
    } else {
        serde_json::from_str(json)?
    };
    if vector.is_empty() || !vector.iter().all(|number| number.is_finite()) {
        return Err(
            Fault::unreadable("an embedding is empty, or has a number that is not finite").into(),
        );
    }
    Ok(vector)
}
