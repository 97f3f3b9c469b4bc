use warpline_core::{Cell, Failure, Problem};

use crate::environment::{LENIENT, STRICT};
use crate::program::Program;
use crate::row::Strings;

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
    /// A template with braces, which holds if its result is truthy. An undefined value is a failure.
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

    /// An expression without braces, which holds if it gives `True`. JSON text stays text.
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

    pub fn holds(&self, cell: Cell<'_>) -> Result<bool, Failure> {
        Ok(match self.form {
            Form::Template => {
                is_truthy(self.program.run(&STRICT, cell, Strings::DecodeJson)?.trim())
            }
            Form::Expression => self.program.run(&LENIENT, cell, Strings::Keep)? == "True",
        })
    }
}

fn is_truthy(printed: &str) -> bool {
    const FALSY: [&str; 8] = ["", "False", "false", "None", "null", "[]", "{}", "()"];
    !FALSY.contains(&printed) && printed.parse() != Ok(0.0)
}
