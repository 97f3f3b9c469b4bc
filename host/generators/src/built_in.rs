use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;
use warpline_core::{ColumnSpec, ColumnType, Generator, JobContext, Problem};

use crate::{Tools, chat, embedding, expression, image, validation};

pub(crate) type Built = Result<Arc<dyn Generator>, Problem>;

/// What a column is built from.
pub(crate) struct Column<'a> {
    pub(crate) name: &'a str,
    pub(crate) keys: Value,
    pub(crate) job: &'a JobContext<'a>,
    pub(crate) tools: &'a Tools,
}

struct BuiltIn {
    name: &'static str,
    schema: fn() -> Value,
    build: fn(&Column<'_>) -> Built,
    tools: Tools,
}

pub fn column_types(tools: Tools) -> Vec<Arc<dyn ColumnType>> {
    use chat::{CodeKeys, JudgeKeys, Keys, StructuredKeys, TextKeys};
    let column_type = |name, schema, build| -> Arc<dyn ColumnType> {
        Arc::new(BuiltIn {
            name,
            schema,
            build,
            tools: tools.clone(),
        })
    };
    vec![
        column_type(
            "expression",
            schema_of::<expression::Keys>,
            expression::build,
        ),
        column_type(
            "llm-text",
            schema_of::<Keys<TextKeys>>,
            chat::build::<TextKeys>,
        ),
        column_type(
            "llm-code",
            schema_of::<Keys<CodeKeys>>,
            chat::build::<CodeKeys>,
        ),
        column_type(
            "llm-structured",
            schema_of::<Keys<StructuredKeys>>,
            chat::build::<StructuredKeys>,
        ),
        column_type(
            "llm-judge",
            schema_of::<Keys<JudgeKeys>>,
            chat::build::<JudgeKeys>,
        ),
        column_type("embedding", schema_of::<embedding::Keys>, embedding::build),
        column_type("image", schema_of::<image::Keys>, image::build),
        column_type(
            "validation",
            schema_of::<validation::Keys>,
            validation::build,
        ),
    ]
}

impl ColumnType for BuiltIn {
    fn name(&self) -> &str {
        self.name
    }

    fn config_schema(&self) -> Value {
        (self.schema)()
    }

    fn build(&self, column: &ColumnSpec, job: &JobContext<'_>) -> Built {
        (self.build)(&Column {
            name: &column.name,
            keys: Value::Object(column.config.clone()),
            job,
            tools: &self.tools,
        })
    }
}

/// Without references, so that it can be placed inside the job file's schema.
pub(crate) fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
