//! `llm-text`, `llm-code`, `llm-structured` and `llm-judge`: one conversation, four forms of answer.

mod decimal;
mod form;
mod history;
mod judge;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use warpline_config::{GenerationType, inline_schema};
use warpline_conversation::Conversation;
use warpline_conversation::trace::{self, Trace};
use warpline_core::model::{Block, ChatRequest, Message};
use warpline_core::{Cell, CellResult, DataType, Failure, Field, Output, Problem, Reason, decode};

pub(crate) use self::form::{CodeKeys, StructuredKeys, TextKeys};
use self::form::{Form, IntoForm};
use self::history::History;
pub(crate) use self::judge::JudgeKeys;
use crate::built_in::{Built, Column};
use crate::media::{Context, ContextKeys};
use crate::model_column::{Asks, ModelColumn, Prompt, describe, question};

#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys<Own> {
    #[serde(flatten)]
    shared: SharedKeys,
    #[serde(flatten)]
    own: Own,
}

#[derive(Deserialize, JsonSchema)]
struct SharedKeys {
    /// A template over other columns.
    prompt: String,
    model_alias: String,
    /// A template over other columns.
    system_prompt: Option<String>,
    /// A column of messages, such as an earlier `NAME__trace`, sent before the prompt.
    history: Option<String>,
    /// Media from other columns, sent before the prompt.
    multi_modal_context: Option<Vec<ContextKeys>>,
    /// The entry of `tool_configs` whose tools the model may call.
    tool_alias: Option<String>,
    /// Keeps messages in the side column `NAME__trace`.
    with_trace: Option<Trace>,
    /// Keeps the model's reasoning in the side column `NAME__reasoning_content`.
    #[serde(default)]
    extract_reasoning_content: bool,
}

impl<Own: DeserializeOwned + JsonSchema> Keys<Own> {
    /// serde's own flattening would lose the path to a fault, and let unknown keys through.
    fn decode(keys: &Value) -> Result<Self, Problem> {
        let schema = inline_schema::<Self>();
        fn names(object: &Value) -> impl Iterator<Item = &String> {
            object.as_object().into_iter().flat_map(|map| map.keys())
        }
        let known = &schema["properties"];
        if let Some(key) = names(keys).find(|key| known.get(key).is_none()) {
            return Err(Problem::unknown_key(key, names(known)).at(key.as_str()));
        }
        Ok(Self {
            shared: decode(keys)?,
            own: decode(keys)?,
        })
    }
}

struct Chat {
    leading_templates: Vec<String>,
    prompt: Option<Prompt>,
    system_prompt: Option<Prompt>,
    history: Option<History>,
    context: Context,
    instructions: String,
    conversation: Conversation,
    form: Form,
    trace: Trace,
}

pub(crate) fn build<Own: IntoForm + DeserializeOwned + JsonSchema>(column: &Column<'_>) -> Built {
    let keys = Keys::<Own>::decode(&column.keys)?;
    assemble(column, keys.shared, keys.own.into_form()?)
}

fn assemble(column: &Column<'_>, keys: SharedKeys, form: Form) -> Built {
    let alias = keys.model_alias;
    let mut description = describe(
        column,
        form.data_type(),
        &alias,
        GenerationType::ChatCompletion,
    )?;
    let tools = (keys.tool_alias.as_ref()).map(|alias| column.job.tool_set(alias));
    description.tool_alias = keys.tool_alias;
    let system_prompt = keys
        .system_prompt
        .filter(|source| !source.trim().is_empty());
    let context = Context::new(keys.multi_modal_context, column.job)?;
    let history = (keys.history.map(|name| History::new(name, column.job))).transpose()?;
    // A history or media come before the prompt, and cannot be moved behind it.
    let prompt = (history.is_none() && context.is_empty()).then(|| keys.prompt.clone());
    let leading_templates = Vec::from_iter(system_prompt.iter().cloned().chain(prompt));
    description.prompt_template_bytes = leading_templates.iter().map(String::len).sum();
    let chat = Chat {
        leading_templates,
        prompt: match history {
            Some(_) if keys.prompt.trim().is_empty() => None,
            _ => Prompt::beside(&context, &keys.prompt)?,
        },
        history,
        system_prompt: (system_prompt.map(|source| Prompt::compile("system_prompt", &source)))
            .transpose()?,
        context,
        instructions: form.instructions(),
        conversation: Conversation {
            alias,
            settings: ChatRequest {
                response_schema: form.native_schema().cloned(),
                wants_reasoning: keys.extract_reasoning_content,
                ..ChatRequest::default()
            },
            tools: tools
                .transpose()
                .map_err(|problem| problem.at("tool_alias"))?,
            may_describe_a_call: form.may_describe_a_call(),
            most_corrections: column.job.run_config.max_conversation_correction_steps,
            most_restarts: column.job.run_config.max_conversation_restarts,
        },
        form,
        trace: keys.with_trace.unwrap_or(Trace::None),
    };
    description.offers_tools = chat.conversation.tools.is_some();
    let mut add_side_column = |suffix, data_type| {
        let field = Field::new(format!("{}__{suffix}", column.name), data_type);
        description.outputs.push(Output::Column(field));
    };
    if chat.trace != Trace::None {
        // A history may bring any kind of message.
        let has_history = chat.history.is_some() && chat.trace == Trace::AllMessages;
        let has_tools = has_history || chat.conversation.tools.is_some();
        let has_media = |modality| has_history || chat.context.has(modality);
        add_side_column("trace", trace::data_type(has_media, has_tools));
    }
    if keys.extract_reasoning_content {
        add_side_column("reasoning_content", DataType::Text);
    }
    for prompt in chat.prompt.iter().chain(&chat.system_prompt) {
        description = prompt.declare(description);
    }
    if let Some(history) = &chat.history {
        description = history.declare(description);
    }
    Ok(Arc::new(ModelColumn {
        description: chat.context.declare(description),
        asker: chat,
    }))
}

impl Chat {
    /// The messages of a row's first request.
    async fn opening(&self, cell: Cell<'_>) -> Result<Vec<Message>, Failure> {
        let history = self.history.as_ref().map(|history| history.messages(cell));
        let mut messages = history.transpose()?.unwrap_or_default();
        if let Some(prompt) = &self.system_prompt {
            messages.retain(|message| !matches!(message, Message::System(_)));
            messages.insert(0, Message::System(prompt.render(cell)?));
        }
        let (mut blocks, prompt) = match (&self.prompt, messages.last()) {
            (None, Some(Message::User(_) | Message::Tool { .. })) => {
                (self.context.blocks(cell).await?, String::new())
            }
            (None, _) if self.context.is_empty() => {
                let message = "there is nothing to answer: the prompt is empty, and the history does not end with a user's message or a tool's result";
                return Err(Failure::new(Reason::Input, message));
            }
            (prompt, _) => question(&self.context, prompt.as_ref(), cell).await?,
        };
        let text = match prompt.is_empty() {
            true => self.instructions.trim_start().into(),
            false => prompt + &self.instructions,
        };
        // Providers refuse an empty block of text.
        blocks.extend((!text.is_empty()).then_some(Block::Text(text)));
        match messages.last_mut() {
            // Many chat templates refuse two messages in a row from the user.
            Some(Message::User(unanswered)) => unanswered.extend(blocks),
            _ if blocks.is_empty() => {}
            _ => messages.push(Message::User(blocks)),
        }
        Ok(messages)
    }
}

impl Asks for Chat {
    async fn start(&self) -> Result<(), Problem> {
        match &self.conversation.tools {
            Some(tools) => tools
                .connect()
                .await
                .map_err(|problem| problem.at("tool_alias")),
            None => Ok(()),
        }
    }

    fn tool_definitions(&self) -> Option<Value> {
        let tools = self.conversation.tools.as_ref()?.tools().ok()?;
        Some(tools.iter().map(trace::definition).collect())
    }

    fn leading_templates(&self) -> &[String] {
        &self.leading_templates
    }

    async fn ask(&self, cell: Cell<'_>) -> CellResult {
        let mut messages = self.opening(cell).await?;
        let read = |text: &str| self.form.read(text);
        let (value, reply) = (self.conversation.hold(&mut messages, cell.calls(), read)).await?;
        let reasoning =
            (self.conversation.settings.wants_reasoning).then(|| trace::reasoning(&reply).into());
        let trace = self.trace.record(messages, reply);
        Ok(std::iter::once(value)
            .chain(trace)
            .chain(reasoning)
            .collect())
    }
}
