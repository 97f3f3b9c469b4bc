//! What the columns that call a model have in common.

use futures::FutureExt;
use serde_json::Value;
use warpline_config::GenerationType;
use warpline_core::model::Block;
use warpline_core::{
    Batch, BoxFuture, Cell, CellResult, DataType, Description, Failure, Generator, Granularity,
    Placement, Problem, PromptPart, Reason,
};
use warpline_template::{Template, prompt_parts};

use crate::built_in::Column;
use crate::media::Context;

/// Makes one cell at a time, mostly by waiting for a model.
pub(crate) trait Asks: Send + Sync {
    fn ask(&self, cell: Cell<'_>) -> impl Future<Output = CellResult> + Send;

    fn start(&self) -> impl Future<Output = Result<(), Problem>> + Send {
        async { Ok(()) }
    }

    fn tool_definitions(&self) -> Option<Value> {
        None
    }

    /// The templates with which its requests begin, in order.
    fn leading_templates(&self) -> &[String] {
        &[]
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

    fn tool_definitions(&self) -> Option<Value> {
        self.asker.tool_definitions()
    }

    fn prompt_parts(&self, batch: &Batch) -> Vec<PromptPart> {
        (self.asker.leading_templates().iter())
            .flat_map(|source| prompt_parts(source, batch))
            .collect()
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

/// A row's media and its prompt, which is empty where the column has none.
pub(crate) async fn question(
    context: &Context,
    prompt: Option<&Prompt>,
    cell: Cell<'_>,
) -> Result<(Vec<Block>, String), Failure> {
    let text = prompt.map(|prompt| prompt.render(cell)).transpose()?;
    let media = context.blocks(cell).await?;
    if media.is_empty() && text.is_none() {
        let message = "there is nothing to send: the prompt is empty, and the row has no media";
        return Err(Failure::new(Reason::Input, message));
    }
    Ok((media, text.unwrap_or_default()))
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

    /// `None` for a blank prompt beside media, which some models take alone.
    pub(crate) fn beside(context: &Context, source: &str) -> Result<Option<Self>, Problem> {
        let is_needed = context.is_empty() || !source.trim().is_empty();
        is_needed
            .then(|| Self::compile("prompt", source))
            .transpose()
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
