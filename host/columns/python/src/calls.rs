//! What a Python function asks of its models.

use std::sync::Arc;

use futures::{FutureExt, future};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use warpline_conversation::{Conversation, history, trace};
use warpline_core::model::{Block, ChatRequest, ImageRequest, Message, Tool};
use warpline_core::{BoxFuture, Calls, Failure, JobContext, Problem, Reason, Recovery, ToolSet};

#[derive(Deserialize)]
pub(crate) struct Call {
    alias: String,
    operation: Operation,
    /// The messages in the chat-completions form, or the texts to embed.
    input: Value,
    #[serde(default)]
    settings: Settings,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Operation {
    /// A conversation that ends in an answer which can be used.
    Generate,
    /// One request, whatever its reply.
    Completion,
    Embed,
    Image,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    temperature: Option<f64>,
    top_p: Option<f64>,
    extra_body: Map<String, Value>,
    tool_alias: Option<String>,
    /// Those that the function answers itself.
    tools: Vec<OwnTool>,
}

#[derive(Deserialize)]
struct OwnTool {
    name: String,
    #[serde(default)]
    description: String,
    parameters: Value,
}

/// What one column may call.
pub(crate) struct Models {
    aliases: Vec<String>,
    /// All of the job's, since a function names one only when it calls.
    tool_sets: Vec<Arc<dyn ToolSet>>,
    most_restarts: u32,
}

impl Models {
    pub(crate) fn new(aliases: Vec<String>, job: &JobContext<'_>) -> Self {
        Self {
            aliases,
            tool_sets: job.tool_sets.into(),
            most_restarts: job.run_config.max_conversation_restarts,
        }
    }

    /// Numbers the call at once, and gives its answer as JSON.
    pub(crate) fn answer(
        &self,
        call: Call,
        calls: &mut Calls,
    ) -> BoxFuture<'_, Result<Value, Failure>> {
        if !self.aliases.contains(&call.alias) {
            let problem = Problem::unknown("declared model alias", &call.alias, &self.aliases);
            return future::err(Failure::new(Reason::Python, problem.to_string())).boxed();
        }
        let calls = calls.conversation(call.input.to_string().as_bytes());
        self.ask(call, calls).boxed()
    }

    async fn ask(&self, call: Call, mut calls: Calls) -> Result<Value, Failure> {
        let Call {
            alias,
            input,
            settings,
            ..
        } = call;
        let unfit =
            |cause| Failure::new(Reason::Input, format!("the request to `{alias}` {cause}"));
        let read_messages = || history::read(&input, &|_| true).map_err(unfit);
        let request = ChatRequest {
            temperature: settings.temperature,
            top_p: settings.top_p,
            extra_body: settings.extra_body,
            ..ChatRequest::default()
        };
        match call.operation {
            Operation::Generate => {
                let conversation = Conversation {
                    tools: self.connect(settings.tool_alias).await?,
                    alias: alias.clone(),
                    settings: request,
                    may_describe_a_call: true,
                    most_corrections: 0,
                    most_restarts: self.most_restarts,
                };
                let mut messages = read_messages()?;
                let opening = messages.len();
                let (text, reply) =
                    (conversation.hold(&mut messages, calls, |text| Ok(text.to_owned()))).await?;
                messages.push(Message::Assistant(reply));
                Ok(json!({"text": text, "messages": trace::of(&messages[opening..])}))
            }
            Operation::Completion => {
                let tool = |OwnTool {
                                name,
                                description,
                                parameters,
                            }| Tool {
                    name,
                    description,
                    parameters,
                };
                let request = ChatRequest {
                    messages: read_messages()?,
                    tools: settings.tools.into_iter().map(tool).collect(),
                    ..request
                };
                let reply = calls.chat(&alias, request).await?;
                Ok(json!({
                    "content": reply.content_without_thought(),
                    "reasoning": trace::reasoning(&reply),
                    "tool_calls": reply.tool_calls,
                    "is_truncated": reply.truncated,
                    "usage": reply.usage,
                }))
            }
            Operation::Embed => {
                let texts = Vec::deserialize(&input)
                    .map_err(|_| unfit("must be a list of texts".into()))?;
                Ok(json!({"embeddings": calls.embed(&alias, texts).await?.embeddings}))
            }
            Operation::Image => {
                let Some(Message::User(mut context)) = read_messages()?.pop() else {
                    return Err(unfit("has no prompt".into()));
                };
                let prompt = match context.pop_if(|block| matches!(block, Block::Text(_))) {
                    Some(Block::Text(prompt)) => prompt,
                    _ => String::new(),
                };
                let reply = calls
                    .image(&alias, ImageRequest { prompt, context })
                    .await?;
                Ok(json!({"images": reply.images}))
            }
        }
    }

    async fn connect(&self, alias: Option<String>) -> Result<Option<Arc<dyn ToolSet>>, Failure> {
        let Some(alias) = alias else {
            return Ok(None);
        };
        let connect = async {
            let known = self.tool_sets.iter().map(|set| set.alias());
            let set = (self.tool_sets.iter().find(|set| set.alias() == alias))
                .ok_or_else(|| Problem::unknown("tool alias", &alias, known))?;
            set.connect().await.map(|()| Some(set.clone()))
        };
        // No other row would do better.
        let stop = |problem: Problem| {
            Failure::new(Reason::Tool, problem.to_string()).recover_by(Recovery::StopRun)
        };
        connect.await.map_err(stop)
    }
}
