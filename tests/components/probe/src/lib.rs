//! Uses, and misuses, everything that the host offers. Each row says what to do.

mod wasi;

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};

use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{
    Chat, Column, Error, HttpRequest, Metadata, MetadataError, Plugin, Result, Row, Value, json,
    log,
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
}

#[derive(Deserialize)]
struct Input {
    act: Act,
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
    type Input = Input;
    type Output = Value;

    fn describe(&self) -> Result<Column> {
        self.in_describe.iter().try_for_each(Mischief::commit)?;
        let column = match self.batch {
            true => Column::by_batch(),
            false => Column::by_cell(),
        };
        let column = column.input("act", "act").side_column::<i64>("number");
        Ok((self.aliases.iter()).fold(column, |column, alias| column.model(alias)))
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
