//! Writes new plugin projects, and builds them into WebAssembly components.

mod build;
mod interpreter;
mod project;
mod rust;
mod scaffold;
mod script;

pub use build::Builder;
pub use project::{Language, Project};
pub use rust::{WASM_TARGET, WasmToolchain};
pub use script::ScriptSources;
