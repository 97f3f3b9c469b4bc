use minijinja::machinery::ast::Expr;
use serde_json::Value;
use warpline_core::{
    Batch, Cell, ColumnBuilder, DataType, Description, Failure, PathStep, Problem, Reason,
    TypedColumn, ValueRef,
};
use warpline_text::excerpt;
use warpline_text::reply::check_digits_are_kept;

use crate::cast;
use crate::environment::{EXPORT_TEXT, JSON_LEAF, JSON_VALUE, TEXT};
use crate::program::Program;
use crate::rewrite::lone_expression;
use crate::simple::{Number, Simple};
use crate::survey::Path;

/// A template, compiled once and rendered for any number of rows, on any thread.
#[derive(Debug)]
pub struct Template {
    program: Program,
    /// The column or field that it prints, if it is nothing more.
    lone: Option<Path>,
    /// `lone` leads to the value itself, with no filter or slice on the way.
    is_reference: bool,
    /// A lone expression, compiled again so that null is a value in it.
    as_value: Option<Box<Program>>,
    simple: Option<Simple>,
}

impl Template {
    pub fn compile(source: &str) -> Result<Self, Problem> {
        let (mut lone, mut simple) = (None, None);
        let (mut is_lone, mut is_reference) = (false, false);
        let program = Program::compile(source, |rewriter, tree| {
            if let Some(expression) = lone_expression(tree) {
                lone = rewriter.0.path(expression);
                (is_lone, is_reference) = (true, only_names_fields(expression));
            }
            simple = Simple::of(tree);
            rewriter.statement(tree)
        })?;
        let as_value = is_lone
            .then(|| Program::compile(source, |rewriter, tree| rewriter.value(tree)).map(Box::new));
        Ok(Self {
            program,
            lone,
            is_reference,
            as_value: as_value.transpose()?,
            simple,
        })
    }

    /// Whether it is one `{{ … }}`, with at most white space round it.
    pub fn is_lone_expression(&self) -> bool {
        self.as_value.is_some()
    }

    /// Whether it may use the `random` filter, so that the same inputs can give another result.
    pub fn draws_random(&self) -> bool {
        self.program.draws_random
    }

    /// Adds the columns and fields that it reads, and clears `is_repeatable` if it draws at random.
    /// `named_at` is its place among the column's keys.
    pub fn declare(&self, description: &mut Description, named_at: &[PathStep]) {
        self.program.declare(description, named_at);
    }

    /// The text for one row. A blank result is a failure.
    pub fn render(&self, cell: Cell<'_>) -> Result<String, Failure> {
        let mut text = String::new();
        let simple = self
            .simple
            .as_ref()
            .and_then(|simple| simple.bind(cell.batch()));
        match simple.and_then(|mut simple| simple.render(cell, &mut text)) {
            Some(()) => Ok(text),
            None => self.render_with_engine(cell),
        }
    }

    /// Each row's text, [cast] to `data_type`. `None` if any row fails, or the template is not simple.
    pub fn render_column(&self, batch: &Batch, data_type: &DataType) -> Option<TypedColumn> {
        let mut simple = self.simple.as_ref()?.bind(batch)?;
        let mut column = ColumnBuilder::new(data_type, batch.cells().len());
        let mut text = String::new();
        for cell in batch.cells() {
            // A number would be printed only to be read again.
            let number = match data_type {
                DataType::Int if let Some(Number::Int(number)) = simple.lone_number(cell) => {
                    Some(ValueRef::Int(number))
                }
                DataType::Float => simple
                    .lone_number(cell)
                    .and_then(Number::float)
                    .map(ValueRef::Float),
                _ => None,
            };
            if let Some(number) = number {
                column.push(number)?;
                continue;
            }
            if simple.render(cell, &mut text).is_none() {
                text = self.render_with_engine(cell).ok()?;
            }
            match data_type {
                DataType::Text => column.push(ValueRef::Text(&text)),
                _ => column.push_json(cast(&*text, data_type).ok()?),
            }?;
        }
        Some(column.finish())
    }

    fn render_with_engine(&self, cell: Cell<'_>) -> Result<String, Failure> {
        let text = self.program.run(&TEXT, cell)?;
        if !text.trim_start().is_empty() {
            return Ok(text);
        }
        let message = match self.program.blank_inputs(cell).join(", ") {
            blanks if blanks.is_empty() => "the template gave no text".into(),
            blanks => format!("the template gave no text: {blanks}"),
        };
        Err(Failure::new(Reason::Template, message))
    }

    /// The value of a string inside a JSON document. It is text, which may be blank, and in which
    /// objects, lists and booleans print as JSON. A lone column or field passes its null on.
    pub fn render_json_leaf(&self, cell: Cell<'_>) -> Result<Value, Failure> {
        match self.lone.as_ref().and_then(|path| path.value_in(cell)) {
            Some(ValueRef::Null) => Ok(Value::Null),
            _ => self.program.run(&JSON_LEAF, cell).map(Value::String),
        }
    }

    /// Like [`render_json_leaf`](Self::render_json_leaf), except that a message's content prints as its text.
    pub fn render_export_text(&self, cell: Cell<'_>) -> Result<Value, Failure> {
        self.program.run(&EXPORT_TEXT, cell).map(Value::String)
    }

    /// A [lone expression](Self::is_lone_expression)'s value as it is, so text stays text whatever it
    /// spells. Any other template prints objects and lists as JSON, and its text is read as JSON.
    pub fn render_value(&self, cell: Cell<'_>) -> Result<Value, Failure> {
        let reference = self.lone.as_ref().filter(|_| self.is_reference);
        if let Some(value) = reference.and_then(|path| path.value_in(cell)) {
            return Ok(value.to_json().into_owned());
        }
        let text = match &self.as_value {
            Some(program) => program.run(&JSON_VALUE, cell),
            None => self.program.run(&JSON_LEAF, cell),
        }?;
        let value = serde_json::from_str(&text).map_err(|error| {
            let shown = excerpt(text.trim(), 60);
            let message = format!(
                "the template gave `{shown}`, which is not JSON: {error}; print text with `| tojson`, or build the value in one `{{{{ … }}}}`"
            );
            Failure::new(Reason::Type, message)
        })?;
        if self.as_value.is_none() {
            check_digits_are_kept(&text).map_err(|cause| Failure::new(Reason::Type, cause))?;
        }
        Ok(value)
    }
}

fn only_names_fields(expression: &Expr<'_>) -> bool {
    match expression {
        Expr::GetAttr(access) => only_names_fields(&access.expr),
        other => matches!(other, Expr::Var(_)),
    }
}
