use std::sync::Arc;

use serde_json::Value;
use warpline_config::inline_schema;
use warpline_core::{ColumnSpec, ColumnType, Generator, JobContext, Problem};

use crate::{chat, chunk, embedding, expression, image, validation};

pub(crate) type Built = Result<Arc<dyn Generator>, Problem>;

/// What a column is built from.
pub(crate) struct Column<'a> {
    pub(crate) name: &'a str,
    pub(crate) keys: Value,
    pub(crate) job: &'a JobContext<'a>,
}

struct BuiltIn {
    name: &'static str,
    schema: fn() -> Value,
    build: fn(&Column<'_>) -> Built,
}

pub fn column_types() -> Vec<Arc<dyn ColumnType>> {
    use chat::{CodeKeys, JudgeKeys, Keys, StructuredKeys, TextKeys};
    let column_type = |name, schema, build| -> Arc<dyn ColumnType> {
        Arc::new(BuiltIn {
            name,
            schema,
            build,
        })
    };
    vec![
        column_type(
            "expression",
            inline_schema::<expression::Keys>,
            expression::build,
        ),
        column_type("chunk", inline_schema::<chunk::Keys>, chunk::build),
        column_type(
            "llm-text",
            inline_schema::<Keys<TextKeys>>,
            chat::build::<TextKeys>,
        ),
        column_type(
            "llm-code",
            inline_schema::<Keys<CodeKeys>>,
            chat::build::<CodeKeys>,
        ),
        column_type(
            "llm-structured",
            inline_schema::<Keys<StructuredKeys>>,
            chat::build::<StructuredKeys>,
        ),
        column_type(
            "llm-judge",
            inline_schema::<Keys<JudgeKeys>>,
            chat::build::<JudgeKeys>,
        ),
        column_type(
            "embedding",
            inline_schema::<embedding::Keys>,
            embedding::build,
        ),
        column_type("image", inline_schema::<image::Keys>, image::build),
        column_type(
            "validation",
            inline_schema::<validation::Keys>,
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
        })
    }
}
