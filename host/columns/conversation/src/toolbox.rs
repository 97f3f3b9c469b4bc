//! The tools that a model is offered, and the rules for answering its calls.

use std::borrow::Cow;
use std::sync::Arc;

use futures::{FutureExt, future};
use serde_json::{Map, Value};
use warpline_core::model::{Tool, ToolCall, portable_tool_name};
use warpline_core::{BoxFuture, Calls, Failure, Reason, ToolSet};
use warpline_text::excerpt;
use warpline_text::reply::check_digits_are_kept;

use crate::written;

const USUAL_TURNS: u32 = 5;
const MOST_CALLS_IN_TURN: usize = 128;

#[derive(Clone)]
pub struct Toolbox {
    /// The set's tools, then those that the caller answers itself.
    tools: Vec<Tool>,
    set: Option<Arc<dyn ToolSet>>,
    tools_of_set: usize,
    most_turns: u32,
}

/// The result of one call.
pub enum ToolAnswer {
    Coming(BoxFuture<'static, Result<String, Failure>>),
    /// The tool is the caller's own, and these are its arguments.
    Own(Map<String, Value>),
}

impl Toolbox {
    /// The job's `set` must be connected. Where the job limits its turns, that is a ceiling on `turns`.
    pub fn new(
        set: Option<Arc<dyn ToolSet>>,
        own: &[Tool],
        turns: Option<u32>,
    ) -> Result<Self, Failure> {
        let mut tools = set.as_ref().map_or(Ok(Vec::new()), |set| set.tools())?;
        let tools_of_set = tools.len();
        for tool in own {
            if tools.iter().any(|other| other.name == tool.name) {
                let message = format!("two tools are named `{}`", excerpt(&tool.name, 80));
                return Err(Failure::new(Reason::Tool, message));
            }
            tools.push(tool.clone());
        }
        let ceiling = set.as_ref().and_then(|set| set.most_turns());
        Ok(Self {
            tools,
            set,
            tools_of_set,
            most_turns: turns
                .into_iter()
                .chain(ceiling)
                .min()
                .unwrap_or(USUAL_TURNS),
        })
    }

    pub fn offered(&self) -> &[Tool] {
        &self.tools
    }

    /// Refuses an answer that calls one of these tools in a chat template's own notation, or in JSON
    /// unless the answer `may_describe_a_call`.
    pub fn check_is_no_written_call(
        &self,
        text: &str,
        may_describe_a_call: bool,
    ) -> Result<(), Failure> {
        let in_json = (!may_describe_a_call)
            .then(|| written::called_in_json(text))
            .flatten();
        let is_called = |name: Cow<'_, str>| {
            written::is_marked_call(text, &name) || in_json.as_deref() == Some(&name)
        };
        // Each tool's own name, and the one that a model is told.
        let mut spellings = (self.tools.iter())
            .flat_map(|tool| [tool.name.as_str().into(), portable_tool_name(&tool.name)]);
        if spellings.any(is_called) {
            return Err(Failure::new(
                Reason::InvalidReply,
                "it is a tool call written as text, which the server did not take for a call",
            ));
        }
        Ok(())
    }

    /// A model is told once that its turns are used up. Asking again fails the attempt.
    pub fn refuse_to_go_on(&self, turns_taken: u32, asked: &[ToolCall]) -> Option<Failure> {
        let message = if turns_taken > self.most_turns {
            let most = self.most_turns;
            let limit = match self.set.as_ref().map(|set| set.most_turns()) {
                Some(of_job) if of_job.unwrap_or(USUAL_TURNS) == most => "`max_tool_call_turns`",
                _ => "the plugin's limit on tool turns",
            };
            format!("the model kept calling tools after its {most} turns; raise {limit}")
        } else if asked.len() > MOST_CALLS_IN_TURN {
            format!("the model made more than {MOST_CALLS_IN_TURN} tool calls in one reply")
        } else {
            return None;
        };
        Some(Failure::new(Reason::Tool, message))
    }

    /// Starts to answer a call. The model's own mistakes go back to it as results.
    pub fn answer(&self, turns_taken: u32, call: &ToolCall, calls: &mut Calls) -> ToolAnswer {
        let answer = match turns_taken < self.most_turns {
            true => self.begin(call, calls),
            false => Err("no more tool calls are allowed. Answer with what you have.".into()),
        };
        answer.unwrap_or_else(|fault| {
            ToolAnswer::Coming(future::ok(Self::error_text(&fault)).boxed())
        })
    }

    /// How a model is told that its call failed.
    pub fn error_text(fault: &str) -> String {
        format!("Error: {fault}")
    }

    fn begin(&self, call: &ToolCall, calls: &mut Calls) -> Result<ToolAnswer, String> {
        let unknown = || format!("there is no tool named `{}`.", excerpt(&call.name, 80));
        let position = self.tools.iter().position(|tool| tool.name == call.name);
        let position = position.ok_or_else(unknown)?;
        let arguments: Map<String, Value> = match call.arguments.trim() {
            "" => Map::new(),
            text => serde_json::from_str(text)
                .map_err(|error| format!("the arguments are not a JSON object: {error}"))?,
        };
        check_digits_are_kept(&call.arguments)?;
        match self.set.as_ref().filter(|_| position < self.tools_of_set) {
            Some(set) => (set
                .call(&call.name, arguments, calls)
                .map(ToolAnswer::Coming))
            .ok_or_else(unknown),
            None => Ok(ToolAnswer::Own(arguments)),
        }
    }
}
