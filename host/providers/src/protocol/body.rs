use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::Model;

/// A request's JSON, written in one pass. `extra_body` overrides any field.
///
/// The journal knows a request by these bytes, so a change in their order or form makes every
/// stored answer miss.
pub(super) struct Body<'a> {
    json: serde_json::Result<Vec<u8>>,
    extra: &'a Map<String, Value>,
}

impl<'a> Body<'a> {
    pub(super) fn new(model: &'a Model) -> Self {
        const USUAL_SIZE: usize = 512;
        Self {
            json: Ok(Vec::with_capacity(USUAL_SIZE)),
            extra: &model.extra_body,
        }
        .field("model", &model.name)
    }

    pub(super) fn field(self, name: &str, value: impl Serialize) -> Self {
        if self.extra.contains_key(name) {
            self
        } else {
            self.write(name, value)
        }
    }

    pub(super) fn optional(self, name: &str, value: Option<impl Serialize>) -> Self {
        match value {
            Some(value) => self.field(name, value),
            None => self,
        }
    }

    pub(super) fn finish(self) -> Result<Vec<u8>, String> {
        let whole = self
            .extra
            .iter()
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
