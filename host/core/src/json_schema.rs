use serde_json::Value;

use crate::{DataType, Field};

/// References can multiply, so a schema gets a bounded walk; what lies past it is stored as JSON.
const MOST_NODES: usize = 10_000;
const DEEPEST: usize = 32;

impl DataType {
    /// The narrowest type that holds every value of a JSON Schema. Undeclared properties count only
    /// where the schema allows them by name.
    pub fn from_json_schema(schema: &Value) -> Self {
        Walk {
            root: schema,
            open_references: vec!["#"],
            nodes_left: MOST_NODES,
        }
        .data_type(schema, 0)
        .unwrap_or(Self::Json)
    }
}

struct Walk<'a> {
    root: &'a Value,
    open_references: Vec<&'a str>,
    nodes_left: usize,
}

impl<'a> Walk<'a> {
    /// `None` where the schema admits only null, which joins with any type.
    fn data_type(&mut self, schema: &'a Value, depth: usize) -> Option<DataType> {
        if depth > DEEPEST || self.nodes_left == 0 {
            return Some(DataType::Json);
        }
        self.nodes_left -= 1;
        let choices = ["anyOf", "oneOf"]
            .iter()
            .find_map(|key| schema[key].as_array());
        let parts = schema["allOf"].as_array();
        let reference = schema["$ref"].as_str();
        let shapes = [
            choices.is_some(),
            parts.is_some(),
            reference.is_some(),
            schema["properties"].is_object(),
        ];
        if shapes.iter().filter(|&&present| present).count() > 1 {
            return Some(DataType::Json);
        }
        if let Some(reference) = reference {
            return self.follow(reference, depth);
        }
        if let Some(parts) = parts {
            return match parts.as_slice() {
                [only] => self.data_type(only, depth + 1),
                _ => Some(DataType::Json),
            };
        }
        if let Some(choices) = choices {
            return choices
                .iter()
                .filter_map(|choice| self.data_type(choice, depth + 1))
                .reduce(join);
        }
        match (
            &schema["type"],
            schema["enum"].as_array(),
            schema.get("const"),
        ) {
            (Value::String(name), ..) => self.named(name, schema, depth),
            (Value::Array(names), ..) => names
                .iter()
                .filter_map(|name| self.named(name.as_str()?, schema, depth))
                .reduce(join),
            (_, Some(values), _) => values.iter().filter_map(literal).reduce(join),
            (_, _, Some(value)) => literal(value),
            _ => self.named("object", schema, depth),
        }
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Option<DataType> {
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| self.root.pointer(pointer));
        let Some(target) = target.filter(|_| !self.open_references.contains(&reference)) else {
            return Some(DataType::Json);
        };
        self.open_references.push(reference);
        let data_type = self.data_type(target, depth + 1);
        self.open_references.pop();
        data_type
    }

    fn named(&mut self, name: &str, schema: &'a Value, depth: usize) -> Option<DataType> {
        let open = schema
            .get("additionalProperties")
            .is_some_and(|allowed| *allowed != false)
            || schema.get("patternProperties").is_some();
        let mut nested = |inner| self.data_type(inner, depth + 1).unwrap_or(DataType::Json);
        Some(match (name, schema["properties"].as_object()) {
            ("null", _) => return None,
            ("boolean", _) => DataType::Bool,
            ("integer", _) => DataType::Int,
            ("number", _) => DataType::Float,
            ("string", _) => DataType::Text,
            ("array", _) if schema.get("prefixItems").is_some() => DataType::list(DataType::Json),
            ("array", _) => DataType::list(nested(&schema["items"])),
            ("object", Some(properties)) if !open && !properties.is_empty() => DataType::Object(
                properties
                    .iter()
                    .map(|(name, inner)| Field::new(name, nested(inner)))
                    .collect(),
            ),
            _ => DataType::Json,
        })
    }
}

fn literal(value: &Value) -> Option<DataType> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(_) => DataType::Bool,
        Value::Number(number) if number.is_i64() => DataType::Int,
        Value::Number(_) => DataType::Float,
        Value::String(_) => DataType::Text,
        Value::Array(_) | Value::Object(_) => DataType::Json,
    })
}

fn join(a: DataType, b: DataType) -> DataType {
    match (a, b) {
        (a, b) if a == b => a,
        (DataType::Int, DataType::Float) | (DataType::Float, DataType::Int) => DataType::Float,
        _ => DataType::Json,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_schema_gives_the_narrowest_type_and_json_where_none_is_fixed() {
        let schema = json!({
            "$defs": {"size": {"enum": [1, 2.5]}},
            "properties": {
                "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
                "sizes": {"type": "array", "items": {"$ref": "#/$defs/size"}},
                "mixed": {"type": ["string", "integer"]},
                "bare": {"type": "object"},
                "parent": {"$ref": "#"},
            },
        });
        let expected = DataType::object([
            ("note", DataType::Text),
            ("sizes", DataType::list(DataType::Float)),
            ("mixed", DataType::Json),
            ("bare", DataType::Json),
            ("parent", DataType::Json),
        ]);
        assert_eq!(DataType::from_json_schema(&schema), expected);
    }
}
