//! What the columns that call a model have in common.

use futures::FutureExt;
use warpline_core::config::GenerationType;
use warpline_core::{
    Batch, BoxFuture, Cell, CellResult, DataType, Description, Failure, Generator, Granularity,
    Placement, Problem,
};
use warpline_template::Template;

use crate::built_in::Column;

/// Makes one cell at a time, mostly by waiting for a model.
pub(crate) trait Asks: Send + Sync {
    fn ask(&self, cell: Cell<'_>) -> impl Future<Output = CellResult> + Send;

    fn start(&self) -> impl Future<Output = Result<(), Problem>> + Send {
        async { Ok(()) }
    }
}

pub(crate) struct ModelColumn<A> {
    pub(crate) description: Description,
    pub(crate) asker: A,
}

impl<A: Asks> Generator for ModelColumn<A> {
    fn description(&self) -> &Description {
        &self.description
    }

    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        self.asker.start().boxed()
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        async move {
            let mut results = Vec::with_capacity(batch.cells().len());
            for index in 0..batch.cells().len() {
                results.push(self.asker.ask(batch.cell(index)).await);
            }
            results
        }
        .boxed()
    }
}

pub(crate) fn describe(
    column: &Column<'_>,
    data_type: DataType,
    alias: &str,
    kind: GenerationType,
) -> Result<Description, Problem> {
    (column.job.model(alias, Some(kind))).map_err(|problem| problem.at("model_alias"))?;
    let mut description = Description::new(column.name, data_type);
    description.model_aliases = vec![alias.into()];
    description.granularity = Granularity::Cell;
    description.placement = Placement::Io;
    Ok(description)
}

/// A template that names its key in problems and failures.
pub(crate) struct Prompt {
    key: &'static str,
    template: Template,
}

impl Prompt {
    pub(crate) fn compile(key: &'static str, source: &str) -> Result<Self, Problem> {
        if source.trim().is_empty() {
            return Err(Problem::new("it is empty")
                .fix("write what the model should do")
                .at(key));
        }
        let template = Template::compile(source).map_err(|problem| problem.at(key))?;
        Ok(Self { key, template })
    }

    pub(crate) fn declare(&self, mut description: Description) -> Description {
        self.template.declare(&mut description, &[self.key.into()]);
        description
    }

    pub(crate) fn render(&self, cell: Cell<'_>) -> Result<String, Failure> {
        self.template.render(cell).map_err(|failure| Failure {
            message: format!("{}: {failure}", self.key),
            ..failure
        })
    }
}
