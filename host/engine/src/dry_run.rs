//! A run on a copy of the dataset, in which every call that the journal cannot answer is only counted.

use std::path::Path;
use std::sync::Arc;

use futures::{FutureExt, future};
use tempfile::TempDir;
use warpline_batches::Outbox;
use warpline_core::{BoxFuture, Failure};
use warpline_gateway::Rehearsal;
use warpline_store::{Resume, copy_for_dry_run};

use crate::control::Control;
use crate::create::{CreateOptions, Run};
use crate::error::Error;
use crate::execution::Execution;
use crate::forecast::{Forecast, Rehearsed};
use crate::pipeline::Pipeline;
use crate::segment::{RowSink, Segment};
use crate::threads::off_thread;

/// It sends no request to a model, a tool or a validator, and changes no file of the dataset.
pub struct DryRun<'a> {
    // Declared before the copy, so that its files are closed before they are removed.
    run: Run<'a>,
    _copy: TempDir,
}

impl Pipeline {
    /// Gets ready to say what [`create`](Self::create) would reuse and pay, and refuses what that would.
    pub fn dry_run(&self, mut options: CreateOptions) -> Result<DryRun<'_>, Error> {
        let copy = copy_for_dry_run(
            &options.artifact_path,
            &options.name,
            options.resume,
            options.shard,
        )?;
        let original = std::mem::replace(&mut options.artifact_path, copy.path().into());
        let folder = original.join(&options.name);
        let is_taken = options.resume == Resume::Never && folder.exists();
        let [copy_name, original] =
            [copy.path(), &original].map(|path| path.join("").display().to_string());
        let mut run = self.create(options).map_err(|error| match error {
            Error::Store(error) => error.of_original(&copy_name, &original).into(),
            other => other,
        })?;
        for notice in &mut run.notices {
            *notice = notice.replace(&copy_name, &original);
        }
        run.notices.extend(is_taken.then(|| {
            format!(
                "{} exists, and only `-r if_possible` reuses its answers",
                folder.display()
            )
        }));
        Ok(DryRun { run, _copy: copy })
    }
}

impl DryRun<'_> {
    /// Where columns may write meanwhile. It is temporary.
    pub fn folder(&self) -> &Path {
        self.run.folder()
    }

    /// What the real run would say first.
    pub fn notices(&self) -> &[String] {
        self.run.notices()
    }

    pub async fn execute(self, control: &Control) -> Result<Forecast, Error> {
        let (dataset, path) = (&self.run.dataset, self.run.dataset.outbox());
        let submitted = off_thread(|| Outbox::open(path)?.outstanding_calls()).await?;
        let outstanding = submitted.len() as u64;
        let rehearsal = Arc::new(Rehearsal::new(submitted));
        let execution = Execution {
            sink: Arc::new(Nowhere),
            profiled: None,
            telemetry_folder: None,
            ..self.run.execution(control, Some(rehearsal.clone()))
        };
        let kept_roots = dataset.row_numbers().count() as u64 - execution.rows.count;
        let outcome = Box::pin(execution.run(|_| Ok(()))).await?;
        let rehearsed = Rehearsed {
            plan: &self.run.pipeline.plan,
            dataset,
            progress: control.progress(),
            unasked: rehearsal.take(),
            outcome,
            kept_roots,
            outstanding,
            is_exact: self.run.options.exact,
        };
        Ok(rehearsed.forecast()?)
    }
}

struct Nowhere;

impl RowSink for Nowhere {
    fn write(self: Arc<Self>, _: Segment) -> BoxFuture<'static, Result<(), Failure>> {
        future::ok(()).boxed()
    }
}
