//! Jinja templates over a row's columns, which print values as Python does.

mod cast;
mod condition;
mod environment;
mod filters;
mod json;
mod limits;
mod methods;
mod operators;
mod print;
mod program;
mod row;
mod survey;
mod template;

pub use cast::cast;
pub use condition::Condition;
pub use template::Template;
