//! The Agent Trajectory Interchange Format: one JSON object, with a session's numbered steps.

use serde_json::{Value, json};
use warpline_core::Problem;

use super::fields::{
    Facts, each_object, each_object_if_any, filled, required, required_object, text, unexpected,
};
use super::log::Log;
use super::message::{Message, Role, tool_call};
use super::session::Session;
use super::times::Span;
use crate::builder::within;

pub(super) fn session(log: &Log) -> Result<Session, Problem> {
    let file = log.object()?;
    let version = required(&file, "schema_version")?;
    let agent = required_object(&file, "agent")?;
    let mut steps = Steps::default();
    each_object(&file, "steps", |step| steps.add(step))?;
    if steps.count == 0 {
        return Err(Problem::new("it has no steps"));
    }
    let mut source_meta = json!({
        "schema_version": version,
        "step_count": steps.count,
        "agent_name": required(agent, "name").map_err(|problem| within("agent", problem))?,
    });
    source_meta.add_texts(agent, &["version", "model_name"]);
    source_meta.add_if_any("copied_context_step_ids", steps.copied);
    source_meta.add_if_any("subagent_trajectory_refs", steps.delegations);
    source_meta.add_texts(&file, &["notes", "continued_trajectory_ref"]);
    source_meta.add_objects(&file, &["final_metrics", "extra"]);
    let place = &agent["extra"];
    Ok(Session {
        id: required(&file, "session_id")?.into(),
        cwd: text(&place["cwd"]),
        project_path: filled(&place["project_path"]),
        git_branch: text(&place["git_branch"]),
        started_at: steps.span.start(),
        ended_at: steps.span.end(),
        messages: steps.messages,
        source_meta,
        ..Session::default()
    })
}

#[derive(Default)]
struct Steps {
    count: u64,
    span: Span,
    messages: Vec<Message>,
    /// The numbers of the steps that repeat an earlier session's.
    copied: Vec<u64>,
    /// The subagents' sessions, with the step that started them.
    delegations: Vec<Value>,
}

impl Steps {
    fn add(&mut self, step: &Value) -> Result<(), Problem> {
        self.count += 1;
        if step["step_id"] != self.count {
            return Err(unexpected(step, "step_id", &self.count.to_string()));
        }
        self.span.include(&step["timestamp"]);
        if step["is_copied_context"] == true {
            self.copied.push(self.count);
        }
        let content =
            (step.get("message")).ok_or_else(|| unexpected(step, "message", "text or a list"))?;
        let calls = each_object_if_any(step, "tool_calls", |call| {
            let (id, name) = (
                required(call, "tool_call_id")?,
                required(call, "function_name")?,
            );
            Ok(tool_call(id, name, &call["arguments"]))
        })?;
        self.messages.push(Message {
            reasoning_content: text(&step["reasoning_content"]).unwrap_or_default(),
            tool_calls: calls.clone(),
            ..Message::new(role(step)?, content)
        });
        if !step["observation"].is_null() {
            let observation = required_object(step, "observation")?;
            each_object(observation, "results", |result| {
                self.add_result(result, &calls)
            })?;
        }
        Ok(())
    }

    fn add_result(&mut self, result: &Value, calls: &[Value]) -> Result<(), Problem> {
        let content = &result["content"];
        match text(&result["source_call_id"]) {
            None if content.is_null() => {}
            Some(id) if calls.iter().any(|call| call["id"] == id) => {
                let message = (!content.is_null()).then(|| Message::tool_result(&id, content));
                self.messages.extend(message);
            }
            _ => {
                return Err(unexpected(
                    result,
                    "source_call_id",
                    "the id of one of the step's calls",
                ));
            }
        }
        let sessions = each_object_if_any(result, "subagent_trajectory_ref", |reference| {
            let mut session = json!({"session_id": required(reference, "session_id")?});
            session.add_texts(reference, &["trajectory_path"]);
            session.add_objects(reference, &["extra"]);
            Ok(session)
        })?;
        if !sessions.is_empty() {
            self.delegations
                .push(json!({"step_id": self.count, "refs": sessions}));
        }
        Ok(())
    }
}

fn role(step: &Value) -> Result<Role, Problem> {
    let role = match step["source"].as_str() {
        Some("agent") => return Ok(Role::Assistant),
        Some("user") => Role::User,
        Some("system") => Role::System,
        _ => return Err(unexpected(step, "source", "agent, user or system")),
    };
    let agents_keys = ["reasoning_content", "tool_calls", "observation"];
    match agents_keys.iter().find(|key| !step[key].is_null()) {
        Some(key) => Err(Problem::new(format!(
            "only an agent's step may have `{key}`"
        ))),
        None => Ok(role),
    }
}
