use warpline_core::{Cell, Description, Failure, Problem, Reason, Step};

use crate::environment::{JSON_LEAF, TEXT};
use crate::program::Program;

/// A template, compiled once and rendered for any number of rows, on any thread.
#[derive(Debug)]
pub struct Template(Program);

impl Template {
    pub fn compile(source: &str) -> Result<Self, Problem> {
        Program::compile(source).map(Self)
    }

    /// The columns that it reads, in order of first use.
    pub fn variables(&self) -> &[String] {
        self.0.variables()
    }

    /// Adds the columns and fields that it reads. `named_at` is its place among the column's keys.
    pub fn declare(&self, description: &mut Description, named_at: &[Step]) {
        self.0.declare(description, named_at);
    }

    /// The text for one row. A blank result is a failure.
    pub fn render(&self, cell: Cell<'_>) -> Result<String, Failure> {
        let text = self.0.run(&TEXT, cell)?;
        if !text.trim_start().is_empty() {
            return Ok(text);
        }
        let message = match self.0.blank_inputs(cell).join(", ") {
            blanks if blanks.is_empty() => "the template gave no text".into(),
            blanks => format!("the template gave no text: {blanks}"),
        };
        Err(Failure::new(Reason::Template, message))
    }

    /// The text for a string inside a JSON document: objects, lists, booleans and null print as
    /// JSON, and the result may be blank.
    pub fn render_json_leaf(&self, cell: Cell<'_>) -> Result<String, Failure> {
        self.0.run(&JSON_LEAF, cell)
    }
}
