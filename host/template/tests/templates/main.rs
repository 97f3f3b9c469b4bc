mod limits;
mod rendering;

use std::sync::Arc;

use serde_json::Value;
use warpline_core::{Batch, Failure, Offline, RunInfo};
use warpline_template::Template;

fn batch(row: &Value, copies: usize) -> Batch {
    let rows = vec![row.as_object().unwrap().clone(); copies];
    Batch::of_samples("out", RunInfo::default(), &rows, Arc::new(Offline))
}

fn render(source: &str, row: &Value) -> Result<String, Failure> {
    let template =
        Template::compile(source).unwrap_or_else(|problem| panic!("{source}: {problem}"));
    template.render(batch(row, 1).cell(0))
}

fn refusal(source: &str) -> String {
    Template::compile(source).unwrap_err().to_string()
}
