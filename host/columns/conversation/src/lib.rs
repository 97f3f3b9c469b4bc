//! What chat columns and plugins share: media, tools, and conversations as histories and traces.

pub mod history;
pub mod media;
mod toolbox;
pub mod trace;
mod written;

pub use toolbox::{ToolAnswer, Toolbox};
pub use written::ARGUMENT_KEYS;
