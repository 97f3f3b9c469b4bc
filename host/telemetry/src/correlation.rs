use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::TaskTag;

/// Where in a run an event happened. Events copy it when they are made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct RuntimeCorrelation {
    pub run_id: Arc<str>,
    pub row_group: Option<u64>,
    pub task_column: Option<Arc<str>>,
    pub task_type: Option<Arc<str>>,
    pub scheduling_group_kind: Option<Arc<str>>,
    pub scheduling_group_identity_hash: Option<Arc<str>>,
    pub task_execution_id: Option<u64>,
}

tokio::task_local! {
    static CURRENT: Option<TaskTag>;
}

/// Scopes a task's correlation to a future and the futures that it awaits.
///
/// A spawned future starts with none: hand it on with `scope(current(), future)`.
pub struct RuntimeCorrelationProvider;

impl RuntimeCorrelationProvider {
    pub fn scope<F: Future>(
        task: impl Into<Option<TaskTag>>,
        future: F,
    ) -> tokio::task::futures::TaskLocalFuture<Option<TaskTag>, F> {
        CURRENT.scope(task.into(), future)
    }

    pub fn current() -> Option<TaskTag> {
        CURRENT.try_with(|task| *task).ok().flatten()
    }
}
