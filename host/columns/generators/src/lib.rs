//! The built-in expression, chunk, model and validation columns.

mod built_in;
mod chat;
mod chunk;
mod embedding;
mod expression;
mod image;
mod language;
mod media;
mod model_column;
mod reference;
mod schema;
mod tools;
mod validation;

pub use built_in::column_types;
pub use tools::{tool_configs_schema, tool_sets};
