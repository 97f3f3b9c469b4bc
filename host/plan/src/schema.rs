//! The JSON Schema of a job file, for editors.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};
use warpline_config::ModelConfig;

use crate::column::{COMMON_KEYS, Column};
use crate::job::WRAPPER;
use crate::processor::{DropColumns, Export, SchemaTransform};
use crate::{Catalog, Profiler, step};

/// `plugin_entry` is the schema of one item of `plugins`. A column whose type is not built in may
/// have any keys, since a plugin defines them.
pub fn job_schema(catalog: &dyn Catalog, plugin_entry: Value) -> Value {
    let mut generator = SchemaSettings::draft2020_12().into_generator();
    let model = generator.subschema_for::<ModelConfig>();
    let processors = [
        generator.subschema_for::<DropColumns>(),
        generator.subschema_for::<SchemaTransform>(),
        generator.subschema_for::<Export>(),
    ];
    let profiler = generator.subschema_for::<Profiler>();
    let step = generator.subschema_for::<step::Keys>();
    let common_keys = generator.subschema_for::<Column>();
    let mut definitions = Definitions(generator.take_definitions(true));

    let mut column = vec![common_keys.to_value()];
    for column_type in catalog.column_types() {
        let (name, mut keys) = (column_type.name(), column_type.config_schema());
        admit_common_keys(&mut keys);
        column.push(json!({
            "if": {"properties": {"column_type": {"const": name}}, "required": ["column_type"]},
            "then": definitions.add(name, keys),
        }));
    }

    definitions
        .0
        .insert("column".into(), json!({"allOf": column}));
    let column = json!({"$ref": "#/$defs/column"});
    let sections = catalog.section_schemas();
    let list = |items: Value| json!({"type": ["array", "null"], "items": items});
    let optional = |schema: Value| json!({"if": {"type": "null"}, "else": schema});
    let job = json!({
        "type": "object",
        "anyOf": [
            {"required": ["columns"], "properties": {"columns": {"type": "array", "minItems": 1}}},
            {"required": ["seed_config", "processors"]},
            {"required": ["steps"], "properties": {"steps": {"type": "array", "minItems": 1}}},
        ],
        "additionalProperties": false,
        "properties": {
            "columns": list(column.clone()),
            "steps": list(json!({"allOf": [step, {"properties": {"columns": list(column)}}]})),
            "model_configs": list(model.to_value()),
            "seed_config": optional(definitions.add("seed_config", sections.seed_config)),
            "constraints": optional(definitions.add("constraints", sections.constraints)),
            "processors": list(json!({"oneOf": processors})),
            "tool_configs": optional(definitions.add("tool_configs", sections.tool_configs)),
            "plugins": list(definitions.add("plugin", plugin_entry)),
            "profilers": list(profiler.to_value()),
        },
    });
    definitions.0.insert("job".into(), job);
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "warpline job",
        "if": {"required": [WRAPPER]},
        "then": {"properties": {WRAPPER: {"$ref": "#/$defs/job"}, "library_version": true}, "additionalProperties": false},
        "else": {"$ref": "#/$defs/job"},
        "$defs": definitions.0,
    })
}

struct Definitions(Map<String, Value>);

impl Definitions {
    /// Keeps a whole schema under `name`, and gives a reference to it.
    fn add(&mut self, name: &str, mut schema: Value) -> Value {
        let root = format!("#/$defs/{name}");
        move_references(&mut schema, &root);
        if let Some(keywords) = schema.as_object_mut() {
            keywords.shift_remove("$schema");
        }
        self.0.insert(name.into(), schema);
        json!({"$ref": root})
    }
}

fn move_references(schema: &mut Value, root: &str) {
    if let Some(Value::String(reference)) = schema.get_mut("$ref")
        && reference.starts_with('#')
    {
        reference.replace_range(..1, root);
    }
    match schema {
        Value::Array(items) => items
            .iter_mut()
            .for_each(|inner| move_references(inner, root)),
        Value::Object(keywords) => keywords
            .values_mut()
            .for_each(|inner| move_references(inner, root)),
        _ => {}
    }
}

/// A type's schema knows only its own keys, and refuses the rest.
fn admit_common_keys(schema: &mut Value) {
    if schema
        .get("additionalProperties")
        .or(schema.get("unevaluatedProperties"))
        .is_some()
    {
        COMMON_KEYS
            .into_iter()
            .for_each(|key| schema["properties"][key] = true.into());
    }
    for keyword in ["allOf", "anyOf", "oneOf"] {
        let branches = schema.get_mut(keyword).and_then(Value::as_array_mut);
        branches.into_iter().flatten().for_each(admit_common_keys);
    }
}
