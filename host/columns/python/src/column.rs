//! The `python` column type.

use std::sync::Arc;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, future};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use warpline_core::config::inline_schema;
use warpline_core::{
    Batch, BoxFuture, CellResult, ColumnSpec, ColumnType, DataType, Description, Failure, Field,
    Generated, Generator, Granularity, JobContext, Output, Placement, Problem, Reason, Recovery,
    SchedulingMetadata, SchedulingMetadataError, decode,
};
use warpline_text::excerpt;

use crate::calls::{Call, Models};
use crate::link::{Kind, Link};
use crate::rows::inputs_of;

const LONGEST_MESSAGE: usize = 2000;

/// The columns that the Python process on the other side of a link makes.
pub struct PythonColumns(pub Arc<Link>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// Its name, for whoever reads the stored job.
    #[serde(rename = "function")]
    _function: String,
    /// A hash of the function and what it uses, which makes an edit of it an edit of the job.
    #[serde(rename = "code")]
    _code: String,
    role: Role,
    required_columns: Vec<String>,
    side_effect_columns: Vec<String>,
    model_aliases: Vec<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Role {
    Cell,
    RowGroup,
    /// As `RowGroup`, with only the columns that it names.
    Validator,
    /// It reads all earlier columns, a row group at a time. Later ones may see its values in their place.
    Processor {
        replaces_columns: bool,
    },
}

struct PythonColumn {
    link: Arc<Link>,
    description: Description,
    models: Models,
    /// Its failure stops the run, since it is no fault of any row.
    is_processor: bool,
    /// What Python is told before the first rows.
    briefing: Value,
}

/// One row's result, as Python sends it and as the journal keeps it.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Made {
    Values(Vec<(Value, Option<Value>)>),
    Fault(String),
}

#[derive(Deserialize)]
struct Raised {
    message: String,
    /// The call whose failure the exception stands for, if it is one.
    call: Option<u64>,
}

impl ColumnType for PythonColumns {
    fn name(&self) -> &str {
        "python"
    }

    fn config_schema(&self) -> Value {
        inline_schema::<Keys>()
    }

    fn build(
        &self,
        column: &ColumnSpec,
        job: &JobContext<'_>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        let keys: Keys = decode(&column.config.clone().into())?;
        let untyped = |name: &String| Field::new(name, DataType::Json);
        let mut description = Description::new(&column.name, DataType::Json)
            .reading("required_columns", keys.required_columns);
        (description.outputs).extend(
            keys.side_effect_columns
                .iter()
                .map(untyped)
                .map(Output::Column),
        );
        description.granularity = match keys.role {
            Role::Cell => Granularity::Cell,
            Role::RowGroup | Role::Validator | Role::Processor { .. } => Granularity::RowGroup,
        };
        if let Role::Processor { replaces_columns } = keys.role {
            description = description.reading("function", job.earlier_outputs);
            let replaced = job.earlier_outputs.iter().filter(|_| replaces_columns);
            description.outputs = vec![Output::Internal(untyped(&column.name))];
            (description.outputs).extend(replaced.map(untyped).map(Output::Replacement));
        }
        description.reads_ancestors = matches!(keys.role, Role::Cell | Role::RowGroup);
        description.model_aliases.clone_from(&keys.model_aliases);
        description.placement = Placement::Io;
        description.is_untyped = true;
        Ok(Arc::new(PythonColumn {
            briefing: json!({
                "event": "column",
                "column": column.name,
                "outputs": Value::from_iter(description.outputs.iter().map(|output| &*output.field().name)),
                "earlier_outputs": job.earlier_outputs,
                "rows_in_group": job.run_config.rows_in_group(),
            }),
            link: self.0.clone(),
            is_processor: matches!(keys.role, Role::Processor { .. }),
            models: Models::new(keys.model_aliases, job),
            description,
        }))
    }
}

impl Generator for PythonColumn {
    fn description(&self) -> &Description {
        &self.description
    }

    /// Without a model, each function is a task group of its own, so that a slow one starves no other column.
    fn scheduling_metadata(&self) -> Result<Option<SchedulingMetadata>, SchedulingMetadataError> {
        let Description {
            model_aliases,
            outputs,
            ..
        } = &self.description;
        Ok(model_aliases.is_empty().then(|| SchedulingMetadata::Local {
            resource: format!("python:{}", outputs[0].field().name),
            weight: 1,
        }))
    }

    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        self.link.tell(&self.briefing);
        future::ok(()).boxed()
    }

    /// A function may be waiting for a service that the engine does not see.
    fn wind_down(&self) -> bool {
        self.link.tell(&json!({"event": "stopping"}));
        true
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        async move {
            let rows = batch.cells().len();
            let all_fail = |failure| vec![Err(self.recovery_of(failure)); rows];
            self.make(&batch).await.unwrap_or_else(all_fail)
        }
        .boxed()
    }
}

impl PythonColumn {
    fn takes_row_group(&self) -> bool {
        self.description.granularity == Granularity::RowGroup
    }

    /// A function may draw at random or read a clock, so its results are journalled like a model's.
    async fn make(&self, batch: &Batch) -> Result<Vec<CellResult>, Failure> {
        let memos = Vec::from_iter(batch.cells().map(|cell| cell.memo(&inputs_of(cell))));
        let mut results = Vec::with_capacity(memos.len());
        for memo in &memos {
            results.push(memo.recall().await?.map(|line| read_result(&line)));
        }
        // Of a row group, they are a batch of their own, so that no finished row changes.
        let missing = Vec::from_iter((0..results.len()).filter(|&row| results[row].is_none()));
        if !missing.is_empty() {
            let lines = self.run(batch.subset(missing.iter().copied())).await?;
            for (&row, line) in missing.iter().zip(lines.split(|&byte| byte == b'\n')) {
                let result = read_result(line);
                if result.is_ok() {
                    memos[row].remember(line.into());
                }
                results[row] = Some(result);
            }
        }
        Ok(results.into_iter().flatten().collect())
    }

    /// Has Python make the rows, and answers its calls meanwhile.
    async fn run(&self, batch: Batch) -> Result<Vec<u8>, Failure> {
        let mut calls = batch.cell(0).calls();
        let mut task = self.link.begin(batch);
        let (mut asked, mut failed) = (FuturesUnordered::new(), FxHashMap::default());
        let ended = loop {
            tokio::select! {
                frame = task.next() => match frame {
                    None => break Err(python_has_gone()),
                    Some((Kind::Results, lines)) => break Ok(lines),
                    Some((Kind::Call, body)) => match parse::<(u64, Call)>(&body) {
                        Ok((number, call)) => {
                            asked.push(self.models.answer(call, &mut calls).map(move |answer| (number, answer)));
                        }
                        Err(failure) => break Err(failure),
                    },
                    Some((Kind::Cancel, _)) => break Err(not_begun()),
                    Some((_, body)) => break parse(&body).and_then(|Raised { message, call }| {
                        let of_call = call.and_then(|call| failed.remove(&call));
                        Err(of_call.unwrap_or_else(|| python_failure(&message)))
                    }),
                },
                Some((number, answer)) = asked.next() => {
                    let answer = match answer {
                        Ok(answer) => answer,
                        // These say nothing about the row, so no function may store a fallback for them.
                        Err(failure) if matches!(failure.recovery, Recovery::StopRun | Recovery::Defer) => {
                            break Err(failure);
                        }
                        Err(failure) => {
                            let answer = json!({"failure": failure.reason, "message": failure.message});
                            failed.insert(number, failure);
                            answer
                        }
                    };
                    self.link.send(Kind::Answer, number, answer.to_string().into());
                }
            }
        };
        drop(task);
        // Calls that are under way are paid for, so their answers must reach the journal.
        asked.count().await;
        ended
    }

    /// What becomes of each row, when their task fails as a whole.
    fn recovery_of(&self, failure: Failure) -> Failure {
        match failure.recovery {
            Recovery::DropRow if self.is_processor => failure.recover_by(Recovery::StopRun),
            // Running again would break the row group up.
            Recovery::Defer | Recovery::Retry if self.takes_row_group() => {
                failure.recover_by(Recovery::GiveUp)
            }
            _ => failure,
        }
    }
}

fn read_result(line: &[u8]) -> CellResult {
    match parse(line)? {
        Made::Values(values) => Ok(Generated::untyped(values).compacted()),
        Made::Fault(message) => Err(python_failure(&message)),
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json)
        .map_err(|error| python_failure(&format!("Python sent what cannot be read: {error}")))
}

fn python_failure(message: &str) -> Failure {
    Failure::new(Reason::Python, excerpt(message, LONGEST_MESSAGE))
}

fn not_begun() -> Failure {
    Failure::new(Reason::Cancelled, "the run is stopping").recover_by(Recovery::StopRun)
}

fn python_has_gone() -> Failure {
    python_failure("the Python process that makes its columns has ended")
        .recover_by(Recovery::StopRun)
}
