use warpline_core::{Cell, Description, Failure, Problem, Reason, Step, excerpt};

use crate::environment::CONDITION;
use crate::program::Program;

/// A yes-or-no question about a row.
#[derive(Debug)]
pub struct Condition {
    program: Program,
    form: Form,
}

#[derive(Debug)]
enum Form {
    Template,
    Expression,
}

impl Condition {
    /// A template with braces, which holds if its result is truthy.
    pub fn from_template(source: &str) -> Result<Self, Problem> {
        let program = Program::compile(source)?;
        if program.variables().is_empty() {
            return Err(Problem::new("the condition names no column")
                .fix("write it in braces, like `{{ score < 3 }}`"));
        }
        Ok(Self {
            program,
            form: Form::Template,
        })
    }

    /// An expression without braces, which must give a boolean, a number or nothing.
    pub fn from_expression(source: &str) -> Result<Self, Problem> {
        if source.trim_start().starts_with("{{") {
            return Err(Problem::new("this condition is a bare expression")
                .fix("remove the braces, like `age > 17`"));
        }
        Ok(Self {
            program: Program::compile(&format!("{{{{ {source} }}}}"))?,
            form: Form::Expression,
        })
    }

    /// The columns that it reads, in order of first use.
    pub fn variables(&self) -> &[String] {
        self.program.variables()
    }

    /// Adds the columns and fields that it reads. `named_at` is its place among the column's keys.
    pub fn declare(&self, description: &mut Description, named_at: &[Step]) {
        self.program.declare(description, named_at);
    }

    pub fn holds(&self, cell: Cell<'_>) -> Result<bool, Failure> {
        let printed = self.program.run(&CONDITION, cell)?;
        match (truth(printed.trim()), &self.form) {
            (Some(truth), _) => Ok(truth),
            (None, Form::Template) => Ok(true),
            (None, Form::Expression) => Err(Failure::new(
                Reason::Template,
                format!(
                    "the condition gave `{}`, which is neither true nor false; compare it with a value",
                    excerpt(&printed, 60)
                ),
            )),
        }
    }
}

fn truth(printed: &str) -> Option<bool> {
    match printed {
        "True" | "true" => Some(true),
        "" | "False" | "false" | "None" | "null" | "[]" | "{}" | "()" => Some(false),
        _ => printed.parse().ok().map(|number: f64| number != 0.0),
    }
}
