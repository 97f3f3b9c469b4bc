//! Write warpline generator plugins in Rust: implement [`Plugin`], and name the type in [`export!`].
//!
//! ```
//! use schemars::JsonSchema;
//! use serde::Deserialize;
//! use warpline_sdk::{Column, Plugin, Result, Row};
//!
//! /// Writes a column in capitals.
//! #[derive(Deserialize, JsonSchema)]
//! struct Shout {
//!     source: String,
//! }
//!
//! #[derive(Deserialize)]
//! struct Input {
//!     text: String,
//! }
//!
//! impl Plugin for Shout {
//!     const COLUMN_TYPE: &str = "shout";
//!     type Input = Input;
//!     type Output = String;
//!
//!     fn describe(&self) -> Result<Column> {
//!         Ok(Column::by_batch().input("text", &self.source))
//!     }
//!
//!     fn generate(&self, input: Input, _: &Row) -> Result<String> {
//!         Ok(input.text.to_uppercase())
//!     }
//! }
//!
//! warpline_sdk::export!(Shout);
//! ```
//!
//! Build a `cdylib` for `wasm32-unknown-unknown` or `wasm32-wasip2`. On any other target the plugin
//! runs against a [`testing::Script`].

mod column;
mod error;
mod grants;
mod host;
mod http;
pub mod log;
mod media;
mod metadata;
mod models;
mod plugin;
mod row;
#[cfg(feature = "sources")]
#[doc(hidden)]
pub mod sources;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod tools;
mod trace;

pub use column::Column;
pub use error::{Error, Result};
pub use grants::{Grant, environment_variable, list_folder, read_file};
pub use http::{HttpRequest, HttpResponse};
pub use media::Media;
pub use metadata::{Metadata, MetadataError};
pub use models::{Chat, ChatReply, Embeddings};
pub use plugin::{NoInput, Plugin};
pub use row::Row;
pub use serde_json::{Value, json};
pub use tools::{Tool, ToolCall};
pub use trace::Trace;

#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub use host::{Exports as __Exports, bindings as __bindings};

/// Makes a [`Plugin`] the component's one column type.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Exported = $crate::__Exports<$plugin>;
    $crate::__bindings::export_world!(Exported with_types_in $crate::__bindings);
        };
        // Keeps the plugin from counting as dead code in a native build.
        #[cfg(not(target_arch = "wasm32"))]
        const _: fn(&$plugin) -> $crate::Result<$crate::Column> =
            <$plugin as $crate::Plugin>::describe;
    };
}
