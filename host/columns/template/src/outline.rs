//! A template as the sequence of its fixed texts and its values, which decides what a prefix cache can hold.

use minijinja::machinery::ast::Stmt;
use warpline_core::PromptPart;

use crate::rewrite::Rewriter;
use crate::survey::Survey;

/// A branch or a loop counts as a value of the first column that it reads, and so does any expression.
pub(crate) fn outline(tree: &Stmt<'_>) -> Vec<PromptPart> {
    let Stmt::Template(template) = tree else {
        return Vec::new();
    };
    let mut survey = Survey::default();
    let part = |statement: &Stmt<'_>| {
        survey.columns.clear();
        Rewriter(&mut survey).statement(statement).ok()?;
        let path = match statement {
            Stmt::EmitRaw(text) => return Some(PromptPart::Text(text.raw.len())),
            Stmt::EmitExpr(printed) => survey.path(&printed.expr),
            Stmt::Set(_) | Stmt::SetBlock(_) | Stmt::Macro(_) => return None,
            _ => None,
        };
        let first_read = || Some((survey.columns.first()?.0.clone(), Vec::new()));
        let (column, fields) = path
            .and_then(|path| path.into_fields())
            .or_else(first_read)?;
        Some(PromptPart::Value { column, fields })
    };
    template.children.iter().filter_map(part).collect()
}
