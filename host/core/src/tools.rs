use serde_json::{Map, Value};

use crate::model::Tool;
use crate::{BoxFuture, Calls, Failure, Problem};

/// The tools behind one alias of a job's `tool_configs`.
pub trait ToolSet: Send + Sync {
    fn alias(&self) -> &str;

    /// Starts or reaches its servers, and lists their tools.
    fn connect(&self) -> BoxFuture<'_, Result<(), Problem>>;

    /// Its tools, in the order of their names. It fails before [`connect`](Self::connect).
    fn tools(&self) -> Result<Vec<Tool>, Failure>;

    /// The most replies with tool calls in one conversation, if the job sets that.
    fn most_turns(&self) -> Option<u32>;

    /// Starts a call, whose result is a text for the model. `None` if the set has no such tool.
    fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        calls: &mut Calls,
    ) -> Option<BoxFuture<'static, Result<String, Failure>>>;
}
