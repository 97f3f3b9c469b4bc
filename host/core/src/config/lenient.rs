//! Reads a value as the type that is wanted, where what a person typed can mean only that.
//!
//! Data Designer takes `"100"` and `100.0` for an integer and `"true"` for a boolean, so its jobs have them.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_json::{Error, Map, Number, Value};

pub(crate) struct Lenient(pub(crate) Value);

impl Lenient {
    fn number(&self) -> Option<Number> {
        match &self.0 {
            Value::Number(number) => Some(number.clone()),
            Value::String(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    fn whole_number(&self) -> Option<Number> {
        const EXACT_INTEGERS: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
        let number = self.number()?;
        match number.as_f64() {
            Some(float) if float.fract() == 0.0 && float.abs() < EXACT_INTEGERS => {
                Some((float as i64).into())
            }
            _ => Some(number),
        }
    }

    fn boolean(&self) -> Option<bool> {
        match &self.0 {
            Value::String(text) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => Some(true),
                "false" | "no" | "off" | "0" => Some(false),
                _ => None,
            },
            other => other
                .as_u64()
                .filter(|number| *number <= 1)
                .map(|number| number == 1),
        }
    }

    /// Not a float, since `3.10` is `3.1` by now.
    fn digits(&self) -> Option<String> {
        self.0
            .as_number()
            .filter(|number| !number.is_f64())
            .map(Number::to_string)
    }
}

macro_rules! read_as {
    ($($meaning:ident: $($method:ident)+;)+) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.$meaning() {
                Some(meant) => Value::from(meant).$method(visitor),
                None => self.0.$method(visitor),
            }
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Lenient {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.0 {
            Value::Array(items) => {
                SeqDeserializer::new(items.into_iter().map(Lenient)).deserialize_any(visitor)
            }
            Value::Object(entries) => MapDeserializer::new(
                entries
                    .into_iter()
                    .map(|(key, value)| (Lenient(key.into()), Lenient(value))),
            )
            .deserialize_any(visitor),
            scalar => scalar.deserialize_any(visitor),
        }
    }

    read_as! {
        boolean: deserialize_bool;
        number: deserialize_f32 deserialize_f64;
        whole_number: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
            deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
        digits: deserialize_str deserialize_string;
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    /// A key with nothing under it is an empty mapping. A list is not one, though serde would take it.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::Null => Value::Object(Map::new()).deserialize_map(visitor),
            Value::Object(_) => self.deserialize_any(visitor),
            other => other.deserialize_map(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.0 {
            Value::String(_) | Value::Object(_) => self.0.deserialize_enum(name, variants, visitor),
            other => other
                .to_string()
                .into_deserializer()
                .deserialize_enum(name, variants, visitor),
        }
    }

    serde::forward_to_deserialize_any! {
        char bytes byte_buf unit unit_struct seq tuple tuple_struct map identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for Lenient {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::{ModelConfig, Sampled};
    use crate::decode;

    #[test]
    fn quoted_numbers_and_whole_floats_mean_what_they_say() {
        let model: ModelConfig = decode(&json!({
            "alias": 7, "model": "m", "provider": "p", "skip_health_check": "True",
            "inference_parameters": {"max_tokens": "1e3", "timeout": 60.0, "temperature": "0.5"},
        }))
        .unwrap();
        let parameters = model.inference_parameters;
        assert_eq!((model.alias.as_str(), model.skip_health_check), ("7", true));
        assert_eq!(parameters.max_tokens.unwrap().get(), 1000);
        assert_eq!(parameters.timeout.unwrap().get(), 60);
        assert_eq!(parameters.temperature, Some(Sampled::Fixed(0.5)));
    }

    #[test]
    fn what_could_mean_something_else_is_refused() {
        assert!(decode::<u32>(&json!(2.5)).is_err());
        assert!(decode::<f64>(&json!("0,5")).is_err());
        assert!(decode::<String>(&json!(3.10)).is_err());
        assert!(decode::<ModelConfig>(&json!(["a", "m", "p"])).is_err());
    }
}
