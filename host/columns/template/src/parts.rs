//! A template rendered statement by statement, which shows what a prefix cache could hold of it.

use minijinja::machinery::ast::{self, Spanned, Stmt};
use warpline_core::{Batch, PromptPart};
use xxhash_rust::xxh3::xxh3_64;

use crate::environment::TEXT;
use crate::program::Program;

/// Each part is compiled on its own, so a template with more is looked at only so far.
const MOST_PARTS: usize = 64;

/// The parts of the template `source`, for the rows of `batch`.
pub fn prompt_parts(source: &str, batch: &Batch) -> Vec<PromptPart> {
    let render = |program: Program| {
        let variable = program.variables().next().cloned();
        let text = |cell| {
            program
                .run(&TEXT, cell)
                .ok()
                .map(|text| (xxh3_64(text.as_bytes()), text.len()))
        };
        let texts = match (&variable, batch.cells().next()) {
            (None, Some(first)) if !program.draws_random => vec![text(first); batch.cells().len()],
            _ => batch.cells().map(text).collect(),
        };
        PromptPart { variable, texts }
    };
    (0..MOST_PARTS)
        .map_while(|position| compile_part(source, position))
        .map(render)
        .collect()
}

/// The statement that prints at this position, after the definitions that come before it.
fn compile_part(source: &str, position: usize) -> Option<Program> {
    let mut exists = false;
    let program = Program::compile(source, |rewriter, tree| {
        let Stmt::Template(template) = tree else {
            return rewriter.statement(tree);
        };
        let (mut children, mut printing) = (Vec::new(), 0);
        for statement in &template.children {
            let defines = matches!(statement, Stmt::Set(_) | Stmt::SetBlock(_) | Stmt::Macro(_));
            exists = !defines && printing == position;
            printing += usize::from(!defines);
            if defines || exists {
                children.push(rewriter.statement(statement)?);
            }
            if exists {
                break;
            }
        }
        Ok(Stmt::Template(Spanned::new(
            ast::Template { children },
            template.span(),
        )))
    });
    program.ok().filter(|_| exists)
}
