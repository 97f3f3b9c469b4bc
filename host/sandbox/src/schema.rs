//! JSON Schemas that come from a plugin. The host takes only those whose references expand to a
//! modest size.

use serde_json::{Value, json};
use warpline_conversation::trace;
use warpline_core::DataType;
use warpline_schema::{Options, Validator};
use warpline_text::excerpt;

const MOST_NODES: usize = 50_000;
const DEEPEST: usize = 100;

/// The max nesting of a reply, and of a value whose schema is recursive, since the validator recurses
/// through such a schema at each level.
const DEEPEST_VALUE: usize = 32;

/// What a column's schema refers to for a trace.
const TRACE_REFERENCE: &str = "warpline:trace";

/// A schema for values, whose formats are checked too.
pub(crate) struct ValueSchema {
    validator: Validator,
    limits_depth: bool,
}

impl ValueSchema {
    /// For what a plugin writes. The error completes "the schema …".
    pub(crate) fn new(schema: &Value) -> Result<Self, String> {
        let (validator, limits_depth) = compile_with(schema, true)?;
        Ok(Self {
            validator,
            limits_depth,
        })
    }

    /// For what a model writes.
    pub(crate) fn of_replies(schema: &Value) -> Result<Self, String> {
        Ok(Self {
            limits_depth: true,
            ..Self::new(schema)?
        })
    }

    /// The error completes "the value …".
    pub(crate) fn check(&self, value: &Value) -> Result<(), String> {
        if self.limits_depth && !is_within(value, DEEPEST_VALUE) {
            return Err(format!("nests more than {DEEPEST_VALUE} levels"));
        }
        match self.validator.misfits(value, 1).first() {
            Some(misfit) => {
                let cause = excerpt(&format!("at ${}: {misfit}", misfit.place()), 200);
                Err(format!("does not meet its schema {cause}"))
            }
            None => Ok(()),
        }
    }
}

fn is_within(value: &Value, levels: usize) -> bool {
    let fits = |inner| levels > 0 && is_within(inner, levels - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        _ => true,
    }
}

/// Puts the schema of a trace in the place of each reference to it.
pub(crate) fn spell_out_traces(schema: &mut Value) {
    match schema {
        Value::Object(keys) if keys.get("$ref").is_some_and(|to| to == TRACE_REFERENCE) => {
            keys.shift_remove("$ref");
            if let Value::Object(trace) = of_type(&trace::data_type(|_| true, true)) {
                keys.extend(trace);
            }
        }
        Value::Object(keys) => keys.values_mut().for_each(spell_out_traces),
        Value::Array(items) => items.iter_mut().for_each(spell_out_traces),
        _ => {}
    }
}

/// The schema of a type that is made of texts. A trace that comes from a seed has null in its gaps.
fn of_type(data_type: &DataType) -> Value {
    match data_type {
        DataType::List(item) => json!({"type": ["array", "null"], "items": of_type(item)}),
        DataType::Object(fields) => {
            let fields = fields
                .iter()
                .map(|field| (&field.name, of_type(&field.data_type)));
            json!({"type": ["object", "null"], "properties": Value::from_iter(fields)})
        }
        _ => json!({"type": ["string", "null"]}),
    }
}

/// Compiles the schema of a plugin's configuration. The error completes "the schema …".
pub(crate) fn compile(schema: &Value) -> Result<Validator, String> {
    Ok(compile_with(schema, false)?.0)
}

/// It also says whether the schema is recursive.
fn compile_with(schema: &Value, checks_formats: bool) -> Result<(Validator, bool), String> {
    let mut walk = Walk {
        root: schema,
        open_references: vec!["#"],
        nodes_left: MOST_NODES,
        is_recursive: false,
    };
    walk.visit(schema, 0)?;
    let options = Options {
        checks_formats,
        linear_patterns: true,
    };
    (Validator::new(schema, options).map(|validator| (validator, walk.is_recursive)))
        .map_err(|error| format!("is not valid: {}", excerpt(&error.to_string(), 200)))
}

struct Walk<'a> {
    root: &'a Value,
    open_references: Vec<&'a str>,
    nodes_left: usize,
    is_recursive: bool,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a Value, depth: usize) -> Result<(), String> {
        if depth > DEEPEST || self.nodes_left == 0 {
            return Err(format!(
                "expands to more than {MOST_NODES} values or {DEEPEST} levels"
            ));
        }
        self.nodes_left -= 1;
        for item in node.as_array().into_iter().flatten() {
            self.visit(item, depth + 1)?;
        }
        for (key, value) in node.as_object().into_iter().flatten() {
            match (key.as_str(), value.as_str()) {
                ("$ref", Some(reference)) => self.follow(reference, depth)?,
                ("$id", Some(_)) if depth == 0 => {}
                ("$id" | "$dynamicRef" | "$recursiveRef", Some(_)) => {
                    return Err(format!("uses `{key}`, which plugins may not"));
                }
                _ => self.visit(value, depth + 1)?,
            }
        }
        Ok(())
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Result<(), String> {
        if self.open_references.contains(&reference) {
            self.is_recursive = true;
            return Ok(());
        }
        let pointer = reference
            .strip_prefix('#')
            .map(|pointer| percent_encoding::percent_decode_str(pointer).decode_utf8_lossy());
        let target = pointer.and_then(|pointer| self.root.pointer(&pointer));
        let target = target.ok_or_else(|| {
            let reference = excerpt(reference, 80);
            format!("refers to `{reference}`, which is no path within itself")
        })?;
        self.open_references.push(reference);
        self.visit(target, depth + 1)?;
        self.open_references.pop();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Map;

    use super::*;

    #[test]
    fn recursion_is_taken_and_references_that_multiply_or_leave_are_not() {
        let tree = json!({"type": "object", "properties": {"child": {"$ref": "#"}}});
        assert_eq!(
            compile(&tree)
                .unwrap()
                .misfits(&json!({"child": 1}), 1)
                .len(),
            1
        );
        assert!(
            compile(&json!({"$ref": "#"})).is_ok_and(|any| any.misfits(&json!(1), 1).is_empty())
        );

        let mut levels = Map::from_iter([("24".into(), json!({}))]);
        for level in 0..24 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            levels.insert(level.to_string(), json!({"allOf": [next, next]}));
        }
        let doubling = json!({"$ref": "#/$defs/0", "$defs": levels});
        assert!(compile(&doubling).unwrap_err().contains("expands"));
        let outside = json!({"$ref": "other.json"});
        assert!(compile(&outside).unwrap_err().contains("no path within"));
    }
}
