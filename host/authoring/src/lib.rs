//! Writes new plugin projects, and builds them into WebAssembly components.

mod build;
mod project;
mod rust;
mod scaffold;

pub use build::Builder;
pub use project::{Language, Project};
pub use rust::{WASM_TARGET, WasmToolchain};
