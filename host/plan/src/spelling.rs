//! Gives a job back the text that YAML reads as something else: `NO` as false, `3.10` as 3.1 and
//! `+4416329` without its sign.
//!
//! The job's value itself is changed, so that its hash and its stored copy hold the same text.

use serde_json::{Value, json};
use warpline_core::{DataType, TextTyping};

use warpline_config::Place;

/// The places that take only text. `*` is any item or key.
const TEXT_PLACES: [&str; 8] = [
    "columns * name|prompt|system_prompt|expr|model_alias|tool_alias|target_column|target_columns",
    "columns * scores * name|description|options",
    "columns * params prefix|city|category|reference_column_name|path|start|end",
    "columns * conditional_params * prefix|city|category|reference_column_name|path|start|end",
    "model_configs|processors|constraints * alias|model|provider|name|column_names|target_column",
    "profilers * model_alias",
    "seed_config source path|file_pattern|sheet",
    "steps * expand|collect|distinct as|column|columns",
];

pub(crate) fn restore(job: &mut Value, place: Option<&Place>) {
    let mut job = Part { value: job, place };
    job.borrow()
        .at("steps *")
        .into_iter()
        .for_each(restore_sections);
    restore_sections(job);
}

/// A step holds its columns as the job does.
fn restore_sections(mut job: Part<'_>) {
    for places in TEXT_PLACES {
        // Plain digits are read as text anyway, and left alone they keep a stored job's hash.
        (job.borrow().at(places).into_iter().flat_map(Part::scalars))
            .filter(|text| text.is_respelt() || text.value.is_f64() || text.value.is_boolean())
            .for_each(|mut text| text.make_text());
    }
    for mut column in job.borrow().at("columns *") {
        restore_column(&mut column);
    }
    (job.borrow().at("processors * template").into_iter())
        .flat_map(Part::scalars)
        .filter(|leaf| leaf.loses_text())
        .for_each(|mut leaf| leaf.make_text());
}

fn restore_column(column: &mut Part<'_>) {
    let is = |value: &Value, word: &str| {
        (value.as_str()).is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
    };
    let keys = &*column.value;
    let is_sampler = is(&keys["column_type"], "sampler");
    let holds_text = keys["dtype"].is_null() || is(&keys["dtype"], "str");
    let wants_text = is(&keys["convert_to"], "str");
    let wants_numbers = !wants_text && !keys["convert_to"].is_null();

    for mut value in column.borrow().at("skip value") {
        if holds_text && value.is_respelt() {
            value.make_text();
        }
    }
    column
        .borrow()
        .at("output_format")
        .into_iter()
        .for_each(restore_schema);
    if !is_sampler {
        return;
    }
    for allowed in column.borrow().at("params select_field_values *") {
        type_together(allowed.scalars());
    }
    if wants_numbers {
        return;
    }
    let mut lists = Vec::new();
    for (key, part) in column.borrow().children() {
        let values = match key {
            Some("params") => part.at("values"),
            Some("conditional_params") => part.at("* values"),
            _ => continue,
        };
        lists.extend(values.into_iter().flat_map(Part::scalars));
    }
    if wants_text {
        let respelt = |value: &&mut Part<'_>| value.loses_text();
        lists.iter_mut().filter(respelt).for_each(Part::make_text);
    } else {
        type_together(lists);
    }
}

/// A JSON Schema's names, and the choices of a property that is text.
fn restore_schema(schema: Part<'_>) {
    let types = &schema.value["type"];
    let optional_text = [json!(["string", "null"]), json!(["null", "string"])];
    let is_text = *types == "string" || optional_text.contains(types);
    let is_untyped = types.is_null();
    for (key, mut part) in schema.children() {
        let is_list = part.value.is_array();
        match key {
            Some("required") if is_list => part.scalars().iter_mut().for_each(Part::make_text),
            Some("enum" | "const") if is_text => {
                part.scalars()
                    .iter_mut()
                    .filter(|choice| choice.is_respelt())
                    .for_each(Part::make_text);
            }
            Some("enum") if is_untyped && is_list => {
                let choices = part.scalars();
                if choices.iter().any(Part::is_respelt) {
                    type_together(choices);
                }
            }
            Some("title" | "description" | "pattern") if part.is_respelt() => part.make_text(),
            _ => restore_schema(part),
        }
    }
}

/// Makes all of `values` text, unless they are booleans or numbers by the rule of a CSV column.
fn type_together(mut values: Vec<Part<'_>>) {
    let mut typing = TextTyping::default();
    for value in &values {
        match value.value.as_f64() {
            // A stored job has `1e-7`, which the rule takes for a number only as Python writes it.
            Some(_) if !value.is_respelt() => {
                typing.observe(&value.as_typed().replace("e-", "e-0").replace("e+", "e+0"));
            }
            _ => typing.observe(&value.as_typed()),
        }
    }
    let is_typed = matches!(
        typing.data_type(),
        DataType::Bool | DataType::Int | DataType::Float
    );
    if !is_typed || values.iter().any(|value| value.value.is_string()) {
        values.iter_mut().for_each(Part::make_text);
    }
}

/// A part of the job's value, with its place if a text gave it.
struct Part<'a> {
    value: &'a mut Value,
    place: Option<&'a Place>,
}

impl<'a> Part<'a> {
    fn borrow(&mut self) -> Part<'_> {
        Part {
            value: self.value,
            place: self.place,
        }
    }

    /// Its items, or its entries with their keys.
    fn children(self) -> Vec<(Option<&'a str>, Self)> {
        let values: Vec<_> = match self.value {
            Value::Array(items) => items.iter_mut().map(|item| (None, item)).collect(),
            Value::Object(entries) => (entries.iter_mut())
                .map(|(key, value)| (Some(key.as_str()), value))
                .collect(),
            _ => Vec::new(),
        };
        let child = |(index, (key, value))| {
            let place = self.place.and_then(|place| place.parts.get::<usize>(index));
            (key, Self { value, place })
        };
        values.into_iter().enumerate().map(child).collect()
    }

    /// The parts at `path`, whose steps are `*` or keys with `|` between them.
    fn at(self, path: &str) -> Vec<Self> {
        path.split(' ').fold(vec![self], |parts, step| {
            let is_wanted = |key| step == "*" || step.split('|').any(|name| Some(name) == key);
            (parts.into_iter().flat_map(Self::children))
                .filter_map(|(key, child)| is_wanted(key).then_some(child))
                .collect()
        })
    }

    /// The texts, numbers and booleans in it, at any depth.
    fn scalars(self) -> Vec<Self> {
        match self.value {
            Value::Null => Vec::new(),
            Value::Array(_) | Value::Object(_) => (self.children().into_iter())
                .flat_map(|(_, child)| child.scalars())
                .collect(),
            _ => vec![self],
        }
    }

    fn spelling(&self) -> Option<&str> {
        self.place?.spelling.as_deref()
    }

    fn is_respelt(&self) -> bool {
        self.spelling().is_some()
    }

    /// Whether it is respelt, other than as exports and Python write `True` and `1.0e-05`.
    fn loses_text(&self) -> bool {
        self.spelling().is_some_and(|text| {
            let is_exported = text.contains('.') && (text.contains("e-") || text.contains("e+"));
            !is_exported && !text.eq_ignore_ascii_case(&self.value.to_string())
        })
    }

    fn as_typed(&self) -> String {
        let text = self.spelling().or(self.value.as_str());
        text.map_or_else(|| self.value.to_string(), str::to_owned)
    }

    fn make_text(&mut self) {
        *self.value = self.as_typed().into();
    }
}
