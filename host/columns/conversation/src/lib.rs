//! What chat columns, plugins and Python columns share: media, tools, and conversations as histories and traces.

mod conversation;
pub mod history;
pub mod media;
mod toolbox;
pub mod trace;
mod written;

pub use conversation::Conversation;
pub use toolbox::{ToolAnswer, Toolbox};
pub use written::ARGUMENT_KEYS;
