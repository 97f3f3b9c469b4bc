use std::borrow::Cow;

use serde::Serialize;
use serde_json::{Map, Value};
use warpline_core::model::portable_tool_name;

use super::Dialect;
use crate::caching::CacheMarks;
use crate::model::Model;

/// What a request's body is written for: the model, its `extra_body`, and the wire or the journal.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a> {
    pub model: &'a Model,
    pub extra: &'a Map<String, Value>,
    /// The dialect to send in, or `None` for the request's identity in the journal. Any change in the
    /// order or form of an identity's bytes makes every stored answer miss.
    pub wire: Option<Dialect>,
    pub marks: CacheMarks<'a>,
}

impl Form<'_> {
    pub(super) fn tool_name(self, name: &str) -> Cow<'_, str> {
        match self.wire {
            Some(_) => portable_tool_name(name),
            None => name.into(),
        }
    }
}

/// A request's JSON, written in one pass. `extra_body` overrides any field.
pub(super) struct Body<'a> {
    json: serde_json::Result<Vec<u8>>,
    form: Form<'a>,
    /// The fields of `extra_body` that were merged into one of ours.
    merged: Vec<&'static str>,
}

impl<'a> Body<'a> {
    pub(super) fn new(form: Form<'a>) -> Self {
        const USUAL_SIZE: usize = 512;
        Self {
            json: Ok(Vec::with_capacity(USUAL_SIZE)),
            form,
            merged: Vec::new(),
        }
        .field("model", &form.model.name)
    }

    pub(super) fn field(mut self, name: &'static str, value: impl Serialize) -> Self {
        match self.form.extra.get(name) {
            None => self.write(name, value),
            Some(extra @ Value::Object(_)) if self.form.wire.is_some() => {
                let mut value = serde_json::to_value(value).unwrap_or_default();
                merge(&mut value, extra);
                self.merged.push(name);
                self.write(name, value)
            }
            Some(_) => self,
        }
    }

    pub(super) fn optional(self, name: &'static str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub(super) fn list(self, name: &'static str, items: impl Iterator<Item = Value>) -> Self {
        let items = Vec::from_iter(items);
        self.optional(name, (!items.is_empty()).then_some(items))
    }

    pub(super) fn streamed(self) -> Self {
        let streams = self.form.wire.is_some_and(|dialect| dialect.streams);
        self.optional("stream", streams.then_some(true))
    }

    pub(super) fn finish(mut self) -> Result<Vec<u8>, String> {
        let merged = std::mem::take(&mut self.merged);
        let whole = (self.form.extra.iter())
            .filter(|(name, _)| !merged.contains(&name.as_str()))
            .fold(self, |body, (name, value)| body.write(name, value));
        let mut json = whole
            .json
            .map_err(|error| format!("got a request that cannot be written as JSON: {error}"))?;
        json.push(b'}');
        Ok(json)
    }

    fn write(self, name: &str, value: impl Serialize) -> Self {
        let json = self.json.and_then(|mut json| {
            json.push(if json.is_empty() { b'{' } else { b',' });
            serde_json::to_writer(&mut json, name)?;
            json.push(b':');
            serde_json::to_writer(&mut json, &value)?;
            Ok(json)
        });
        Self { json, ..self }
    }
}

pub(crate) fn merge_fields(fields: &mut Map<String, Value>, over: &Map<String, Value>) {
    for (name, value) in over {
        match fields.get_mut(name) {
            // A schema is replaced whole, since a merge of two schemas is one that nobody wrote.
            Some(field) if !matches!(name.as_str(), "schema" | "json" | "guided_json") => {
                merge(field, value)
            }
            _ => drop(fields.insert(name.clone(), value.clone())),
        }
    }
}

/// Objects are merged, unless their `type` differs: each type has fields that the others refuse.
fn merge(value: &mut Value, over: &Value) {
    let differs =
        matches!((value.get("type"), over.get("type")), (Some(one), Some(other)) if one != other);
    match (value, over) {
        (Value::Object(fields), Value::Object(over)) if !differs => merge_fields(fields, over),
        (value, over) => *value = over.clone(),
    }
}
