//! Uses, and misuses, everything that the host offers. Each row says what to do.

mod wasi;

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use warpline_sdk::{
    Chat, Column, Error, HttpRequest, Metadata, MetadataError, Plugin, Result, Row, Tool, ToolCall,
    Trace, Value, json, log,
};

/// Does what each row says.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Probe {
    #[serde(default)]
    batch: bool,
    #[serde(default)]
    aliases: Vec<String>,
    in_describe: Option<Mischief>,
    in_metadata: Option<Mischief>,
    /// Names a model in the metadata.
    metadata_alias: Option<String>,
    in_set_up: Option<Mischief>,
    /// A file whose lines the set-up keeps.
    words: Option<String>,
    /// Leaves a stream open in the set-up.
    #[serde(default)]
    leaks: bool,
    tool_alias: Option<String>,
    #[serde(skip)]
    kept: RefCell<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
struct Double {
    n: i64,
}

#[derive(Serialize, JsonSchema)]
struct Rated {
    #[schemars(range(min = 1, max = 5))]
    stars: u8,
}

#[derive(Deserialize)]
struct Input {
    #[serde(deserialize_with = "act_or_its_text")]
    act: Act,
}

/// A seed file's column has one type, so it gives acts of different forms as JSON text.
fn act_or_its_text<'a, D: Deserializer<'a>>(from: D) -> Result<Act, D::Error> {
    match Value::deserialize(from)? {
        Value::String(text) if text.starts_with('{') => serde_json::from_str(&text),
        act => Act::deserialize(act),
    }
    .map_err(serde::de::Error::custom)
}

/// What needs no row.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Mischief {
    Spin,
    Allocate,
    Recurse(u64),
    Log,
    Panic(String),
    Refuse(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Act {
    Echo(Value),
    /// How many rows this instance has counted.
    Count,
    Context,
    Side(String, Value),
    Output(usize),
    Retryable(String),
    /// Sends every prompt at once, and gives each reply or the code of its failure.
    Chats(String, Vec<String>),
    /// Passes a failure on.
    Chat(String, Option<Value>),
    /// Takes this many megabytes, and keeps them while it waits for a model.
    Hold(usize),
    /// Keeps this many replies.
    Hoard(usize),
    /// Sends a prompt of one megabyte this often.
    Flood(usize),
    /// Gives the words that were kept, and then adds one.
    Words,
    /// Makes this many calls for so many tokens each, and asks for another try.
    Spend(usize, u32),
    /// Logs a warning of this many bytes.
    Say(usize),
    /// A list of this many zeros.
    Zeros(usize),
    /// Talks with tools for at most this many turns, and gives the trace.
    Converse(String, u32),
    /// Asks about an image and audio after a history, and gives the trace.
    Media(Value, Option<String>, Trace),
    Embed(String, Vec<String>),
    Http(String, String),
    Read(String),
    List(String),
    Variable(String),
    Wasi(wasi::Act),
    #[serde(untagged)]
    Mischief(Mischief),
}

impl Plugin for Probe {
    const COLUMN_TYPE: &str = "probe";
    const VERSION: Option<&str> = Some("2.5.0");
    type Input = Input;
    type Output = Value;

    fn describe(&self) -> Result<Column> {
        self.in_describe.iter().try_for_each(Mischief::commit)?;
        let column = match self.batch {
            true => Column::by_batch(),
            false => Column::by_cell(),
        };
        let mut column = (column.input("act", "act").side_column::<i64>("number"))
            .side_column::<Rated>("rated")
            .side_column::<Trace>("trace")
            .tool(Tool::new::<Double>("double", "Doubles a number."));
        if let Some(alias) = &self.tool_alias {
            column = column.tool_alias(alias);
        }
        Ok((self.aliases.iter()).fold(column, |column, alias| column.model(alias)))
    }

    fn set_up(&mut self) -> Result<()> {
        self.in_set_up.iter().try_for_each(Mischief::commit)?;
        if let Some(path) = &self.words {
            let text = String::from_utf8(warpline_sdk::read_file(path)?)?;
            *self.kept.get_mut() = text.lines().map(String::from).collect();
            log::info("the words are read");
        }
        if self.leaks {
            wasi::leak_a_stream();
        }
        Ok(())
    }

    fn scheduling_metadata(&self) -> Result<Option<Metadata>, MetadataError> {
        (self.in_metadata.iter().try_for_each(Mischief::commit))
            .map_err(|error| MetadataError::new("refused", error.to_string()))?;
        Ok(self.metadata_alias.clone().map(|alias| Metadata::Model {
            aliases: vec![alias],
        }))
    }

    fn generate(&self, input: Input, row: &Row) -> Result<Value> {
        static COUNTED: AtomicU32 = AtomicU32::new(0);
        let send = |alias: &str, prompt: &str| Chat::new(alias).user(prompt).send(row);
        Ok(match input.act {
            Act::Echo(value) => value,
            Act::Count => json!(COUNTED.fetch_add(1, Ordering::Relaxed) + 1),
            Act::Context => json!([row.number(), row.seed(), row.date()]),
            Act::Side(name, value) => json!(row.set_side_column(&name, value)?),
            Act::Output(bytes) => json!("x".repeat(bytes)),
            Act::Retryable(message) => return Err(Error::retryable(message)),
            Act::Chats(alias, prompts) => {
                let replies: Vec<_> = prompts.iter().map(|text| send(&alias, text)).collect();
                let texts = replies.iter().map(|reply| reply.text());
                texts
                    .map(|text| text.unwrap_or_else(|error| error.code().into()))
                    .collect()
            }
            Act::Chat(prompt, None) => json!(send("chat", &prompt).text()?),
            Act::Chat(prompt, Some(schema)) => {
                let chat = Chat::new("chat").user(prompt).json_schema(schema);
                chat.send(row).json()?
            }
            Act::Hold(megabytes) => {
                let held = black_box(Vec::<u8>::with_capacity(megabytes << 20));
                send("chat", "meet").text()?;
                json!(held.capacity() >> 20)
            }
            Act::Hoard(count) => {
                let replies: Vec<_> = (0..count).map(|_| send("chat", "hello")).collect();
                json!(replies.len())
            }
            Act::Flood(count) => {
                let chat = Chat::new("chat").user("x".repeat(1 << 20));
                let replies: Vec<_> = (0..count).map(|_| chat.send(row)).collect();
                json!(replies.len())
            }
            Act::Words => {
                let words = json!(self.kept);
                self.kept.borrow_mut().push("from a row".into());
                words
            }
            Act::Spend(calls, tokens) => {
                let chat = Chat::new("chat").user("hello").max_tokens(tokens);
                (0..calls).try_for_each(|_| chat.send(row).text().map(drop))?;
                return Err(Error::retryable("again"));
            }
            Act::Say(bytes) => {
                log::warn("x".repeat(bytes));
                Value::Null
            }
            Act::Zeros(count) => json!(vec![0; count]),
            Act::Converse(prompt, turns) => {
                let chat = Chat::new("chat").user(prompt).max_tool_turns(turns);
                let extra = Tool::with_schema("ping", "Answers.", json!({"type": "object"}));
                let answer = |call: &ToolCall| match call.name() {
                    "double" => Ok((2 * call.arguments::<Double>()?.n).to_string()),
                    _ => Ok("pong".into()),
                };
                let trace = chat.tool(extra).converse(row, answer)?.trace()?;
                row.set_side_column("trace", &trace)?;
                json!(trace)
            }
            Act::Media(image, audio, history) => {
                let chat = Chat::new("chat").history(history).keep_reasoning();
                let mut chat = match image {
                    Value::String(reference) => chat.image(reference),
                    bytes => chat.image(Vec::<u8>::deserialize(bytes)?),
                };
                if let Some(audio) = audio {
                    chat = chat.audio(audio);
                }
                json!(chat.user("What is it?").send(row).trace()?)
            }
            Act::Embed(alias, texts) => json!(row.embed(&alias, &texts).vectors()?),
            Act::Http(method, url) => {
                let request = HttpRequest::new(&method, &url).header("x-probe", "yes");
                let response = request.body("ping").send(row);
                json!([response.status()?, String::from_utf8(response.body()?)?])
            }
            Act::Read(path) => json!(String::from_utf8(warpline_sdk::read_file(&path)?)?),
            Act::List(path) => json!(warpline_sdk::list_folder(&path)?),
            Act::Variable(name) => json!(warpline_sdk::environment_variable(&name)),
            Act::Wasi(act) => act.run(),
            Act::Mischief(mischief) => json!(mischief.commit()?),
        })
    }
}

warpline_sdk::export!(Probe);

impl Mischief {
    fn commit(&self) -> Result<()> {
        match self {
            Self::Spin => loop {
                black_box(());
            },
            Self::Allocate => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20).leak());
            },
            Self::Recurse(depth) => {
                black_box(recurse(*depth));
                Ok(())
            }
            Self::Log => loop {
                log::debug("");
            },
            Self::Panic(message) => panic!("{message}"),
            Self::Refuse(message) => Err(Error::new(message)),
        }
    }
}

/// The rotation keeps the optimiser from making a loop of it.
fn recurse(depth: u64) -> u64 {
    match depth {
        0 => 0,
        _ => recurse(depth - 1).rotate_left(1) ^ depth,
    }
}
