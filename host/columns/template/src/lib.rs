//! Jinja templates over a row's columns, which print values as Python does.

mod cast;
mod compare;
mod condition;
mod environment;
mod filters;
mod guard;
mod json;
mod jsonpath;
mod limits;
mod lists;
mod methods;
mod operators;
mod parts;
mod print;
mod program;
mod regex;
mod rewrite;
mod row;
mod simple;
mod spelt;
mod survey;
mod template;

pub use cast::cast;
pub use condition::Condition;
pub use json::plain_text;
pub use parts::prompt_parts;
pub use template::Template;
