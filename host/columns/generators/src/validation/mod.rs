//! The `validation` column: a verdict on other columns, which never drops a row for being invalid.

mod python;
mod remote;
mod sql;
mod statements;

use std::num::NonZeroU32;
use std::sync::Arc;

use futures::FutureExt;
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use warpline_core::{
    Batch, BoxFuture, CellResult, DataType, Description, Failure, Generator, Granularity,
    Placement, Problem, decode,
};

use self::sql::Dialect;
use crate::built_in::{Built, Column};
use crate::language::Language;

const USUAL_BATCH_SIZE: u32 = 10;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    #[schemars(with = "Vec<String>")]
    target_columns: IndexSet<String>,
    validator_type: Kind,
    #[schemars(with = "Params")]
    validator_params: Map<String, Value>,
    /// The most rows in one run of Ruff or one request: 10 unless set.
    batch_size: Option<NonZeroU32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Code,
    Remote,
    LocalCallable,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Params {
    Code(CodeParams),
    Remote(remote::Params),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CodeParams {
    validator_type: Option<Kind>,
    /// `python`, or a SQL dialect.
    code_lang: Language,
}

pub(crate) fn build(column: &Column<'_>) -> Built {
    let keys: Keys = decode(&column.keys)?;
    if keys.target_columns.is_empty() {
        return Err(Problem::new("there is nothing to validate")
            .fix("list one or more columns")
            .at("target_columns"));
    }
    let describe = |data_type| {
        let mut description = Description::new(column.name, data_type)
            .reading("target_columns", &keys.target_columns);
        let most_rows = keys.batch_size.map_or(USUAL_BATCH_SIZE, NonZeroU32::get);
        description.granularity = Granularity::Batch { most_rows };
        description
    };
    let params = Value::Object(keys.validator_params.clone());
    let repeats_kind = |repeated: Option<Kind>| match repeated {
        Some(kind) if kind != keys.validator_type => {
            let problem = Problem::new("it differs from the column's `validator_type`");
            Err(problem.fix("remove it").at("validator_type"))
        }
        _ => Ok(()),
    };
    match keys.validator_type {
        Kind::LocalCallable => {
            return Err(Problem::new(
                "a `local_callable` validator is a Python function, which a job file cannot hold",
            )
            .fix("run the Python script that defines it, with `warpline run`")
            .at("validator_type"));
        }
        Kind::Remote => decode(&params).and_then(|params: remote::Params| {
            repeats_kind(params.validator_type)?;
            remote::build(params, describe(DataType::Json))
        }),
        Kind::Code => decode(&params).and_then(|params: CodeParams| {
            repeats_kind(params.validator_type)?;
            let checker = Checker::new(params.code_lang, &keys.target_columns, column)
                .map_err(|problem| problem.at("code_lang"))?;
            let verdict = checker.verdict_type();
            let mut description = describe(match keys.target_columns.len() {
                1 => verdict,
                _ => DataType::object(
                    keys.target_columns
                        .iter()
                        .map(|name| (&**name, verdict.clone())),
                ),
            });
            description.is_repeatable = true;
            if matches!(checker, Checker::Python) {
                description.placement = Placement::Blocking;
            }
            Ok(Arc::new(CodeValidation {
                description,
                checker,
            }) as _)
        }),
    }
    .map_err(|problem| problem.at("validator_params"))
}

enum Checker {
    Python,
    Sql(Dialect),
}

impl Checker {
    fn new(
        language: Language,
        targets: &IndexSet<String>,
        column: &Column<'_>,
    ) -> Result<Self, Problem> {
        let written_by_models = (column.job.columns.iter())
            .filter(|other| other.column_type == "llm-code" && targets.contains(&other.name));
        for target in written_by_models {
            let theirs = target.config.get("code_lang").map(Language::deserialize);
            if let Some(Ok(theirs)) = theirs
                && theirs != language
            {
                let (name, theirs, ours) = (&target.name, theirs.names().0, language.names().0);
                return Err(Problem::new(format!(
                    "`{name}` holds {theirs}, and this validator checks {ours}"
                ))
                .fix("give both the same `code_lang`"));
            }
        }
        Ok(match language {
            Language::Python => Self::Python,
            Language::AnsiSql => Self::Sql(Dialect::Ansi),
            Language::BigQuery => Self::Sql(Dialect::BigQuery),
            Language::MySql => Self::Sql(Dialect::MySql),
            Language::Postgres => Self::Sql(Dialect::Postgres),
            Language::Sqlite => Self::Sql(Dialect::Sqlite),
            Language::Tsql => Self::Sql(Dialect::Tsql),
            other => {
                return Err(
                    Problem::new(format!("there is no validator for {}", other.names().0))
                        .fix("use `python` or a SQL dialect, a remote validator, or a plugin"),
                );
            }
        })
    }

    fn verdict_type(&self) -> DataType {
        match self {
            Self::Python => python::verdict_type(),
            Self::Sql(_) => sql::verdict_type(),
        }
    }

    /// `None` is a cell that holds no text.
    fn verdicts(&self, sources: &[Option<&str>]) -> Result<Vec<Value>, Failure> {
        match self {
            Self::Python => python::verdicts(sources),
            Self::Sql(dialect) => Ok(sources
                .iter()
                .map(|text| sql::verdict(*dialect, *text))
                .collect()),
        }
    }
}

struct CodeValidation {
    description: Description,
    checker: Checker,
}

impl CodeValidation {
    fn check(&self, batch: &Batch) -> Vec<CellResult> {
        let targets = || self.description.inputs.iter().map(|input| &input.column);
        let sources = (batch.cells())
            .flat_map(|cell| targets().map(move |target| cell.value(target)?.as_str()));
        let mut verdicts = match self.checker.verdicts(&Vec::from_iter(sources)) {
            Ok(verdicts) => verdicts.into_iter(),
            Err(failure) => return batch.cells().map(|_| Err(failure.clone())).collect(),
        };
        let verdict_on_row = |_| match targets().len() {
            1 => verdicts.next().unwrap_or_default(),
            _ => targets().zip(verdicts.by_ref()).collect(),
        };
        batch
            .cells()
            .map(verdict_on_row)
            .map(|verdict| Ok(verdict.into()))
            .collect()
    }
}

impl Generator for CodeValidation {
    fn description(&self) -> &Description {
        &self.description
    }

    fn start(&self) -> BoxFuture<'_, Result<(), Problem>> {
        async move {
            match self.checker {
                Checker::Python => python::check_installed(),
                Checker::Sql(_) => Ok(()),
            }
        }
        .boxed()
    }

    fn generate(&self, batch: Batch) -> BoxFuture<'_, Vec<CellResult>> {
        async move { self.check(&batch) }.boxed()
    }
}
