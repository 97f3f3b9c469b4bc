//! The vocabulary that warpline's crates share: values, generators and model calls.

mod batch;
mod calls;
mod column;
mod data_type;
mod encode;
mod failure;
mod field_path;
mod generator;
mod json_schema;
mod metadata;
pub mod model;
mod resource;
mod row_key;
mod schema;
mod step;
pub mod storage;
mod table;
mod text_typing;
mod tools;
mod value;

pub use batch::{Batch, Cell, Children, ColumnScope, ResolvedInput, RunInfo};
pub use calls::{CallGateway, CallKey, CallSite, Calls, Memo, Offline};
pub use column::{ColumnBuilder, TypedColumn};
pub use data_type::{DataType, Field, Mismatch};
pub use encode::encode;
pub use failure::{Failure, Reason, Recovery};
pub use field_path::{FieldPath, FieldStep};
pub use futures::future::BoxFuture;
pub use generator::{
    CellResult, ColumnSpec, ColumnType, Description, Generated, Generator, Granularity, Input,
    JobContext, Output, Placement, PromptPart,
};
pub use metadata::{SchedulingMetadata, SchedulingMetadataError};
pub use resource::{ProviderModelKey, RequestDomain, RequestResourceKey};
pub use row_key::{Random, RowKey, RowPath};
pub use schema::{Destination, EXPORT_SPLIT, EXPORT_TOOLS, SEED_RECORD, StoredColumn, WHOLE_ROW};
pub use step::StepKind;
pub use table::{RowRef, RowTable, SharedRow};
pub use text_typing::{TextTyping, float_keeps_digits, is_gap, parse_text, truth_of, type_texts};
pub use tools::ToolSet;
pub use value::{Charge, ValueRef};
pub use warpline_config::{self as config, PathStep, Problem, decode};
