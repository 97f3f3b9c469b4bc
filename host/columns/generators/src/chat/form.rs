//! The form that an answer must have: how to ask for it, and how to read it.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use warpline_core::{DataType, Failure, Problem, Reason};
use warpline_schema::Options;
use warpline_text::excerpt;
use warpline_text::reply::{
    NoBlock, check_is_no_echo, declares_property, fenced_block, read_fitting_json,
};

use super::{decimal, judge};
use crate::language::Language;
use crate::schema::Schema;
use warpline_conversation::ARGUMENT_KEYS;

pub(crate) enum Form {
    Text,
    Code(Language),
    Structured(Box<Structure>),
    Judge(Box<Structure>),
}

pub(crate) struct Structure {
    schema: Schema,
    data_type: DataType,
    native: bool,
}

/// The keys that one of the four column types adds to the shared ones.
pub(crate) trait IntoForm {
    fn into_form(self) -> Result<Form, Problem>;
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct TextKeys {}

impl IntoForm for TextKeys {
    fn into_form(self) -> Result<Form, Problem> {
        Ok(Form::Text)
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct CodeKeys {
    code_lang: Language,
}

impl IntoForm for CodeKeys {
    fn into_form(self) -> Result<Form, Problem> {
        Ok(Form::Code(self.code_lang))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct StructuredKeys {
    /// The JSON Schema of the answer.
    output_format: Map<String, Value>,
    /// Also sends the schema in the provider's own structured-output mode.
    #[serde(default)]
    native_structured_output: bool,
}

impl IntoForm for StructuredKeys {
    fn into_form(self) -> Result<Form, Problem> {
        Structure::new(self.output_format.into(), self.native_structured_output)
            .map(Form::Structured)
            .map_err(|problem| problem.at("output_format"))
    }
}

impl Form {
    pub(super) fn data_type(&self) -> DataType {
        match self {
            Self::Text | Self::Code(_) => DataType::Text,
            Self::Structured(structure) | Self::Judge(structure) => structure.data_type.clone(),
        }
    }

    pub(super) fn native_schema(&self) -> Option<&Value> {
        match self {
            Self::Structured(structure) | Self::Judge(structure) if structure.native => {
                Some(structure.schema.document())
            }
            _ => None,
        }
    }

    /// Whether a right answer can look like a tool call in JSON.
    pub(super) fn may_describe_a_call(&self) -> bool {
        matches!(self, Self::Structured(structure) if ARGUMENT_KEYS
            .iter()
            .any(|key| declares_property(structure.schema.document(), key)))
    }

    /// What is appended to the prompt.
    pub(super) fn instructions(&self) -> String {
        match self {
            Self::Text => String::new(),
            Self::Code(language) => {
                let (name, tag, _) = language.names();
                format!(
                    "\n\nWrite {name}, all of it in one fenced code block that opens with ```{tag}"
                )
            }
            Self::Structured(structure) => structure.request("Answer with one JSON value"),
            Self::Judge(structure) => structure.request(
                "Rate it on each criterion below. Give your reasoning first, and then the score. \
                 Answer with one JSON object",
            ),
        }
    }

    pub(super) fn read(&self, reply: &str) -> Result<Value, Failure> {
        match self {
            Self::Text => Ok(reply.into()),
            Self::Code(language) => read_code(reply, *language),
            Self::Structured(structure) => read_fitting_json(reply, |json| structure.accept(json)),
            Self::Judge(structure) => read_fitting_json(reply, |mut json| {
                judge::match_options(&mut json, structure.schema.document());
                structure.accept(json)
            }),
        }
        .map_err(|cause| Failure::new(Reason::InvalidReply, cause))
    }
}

impl Structure {
    pub(super) fn new(document: Value, native: bool) -> Result<Box<Self>, Problem> {
        let options = Options {
            checks_formats: true,
            ..Options::default()
        };
        let schema = Schema::compile(document, options)?;
        schema.check_required_are_kept()?;
        Ok(Box::new(Self {
            data_type: decimal::data_type(schema.document()),
            schema,
            native,
        }))
    }

    /// The schema is in the prompt in native mode too, since some servers never show it to the model.
    fn request(&self, task: &str) -> String {
        let wrapping = match self.native {
            true => "Write nothing else.",
            false => "Put it in a fenced code block that opens with ```json",
        };
        format!(
            "\n\n{task} that is valid under this JSON Schema. Fill in values; do not repeat the schema.\n\
             <response_schema>\n{}\n</response_schema>\n{wrapping}",
            self.schema.document()
        )
    }

    fn accept(&self, mut json: Value) -> Result<Value, String> {
        check_is_no_echo(&json, self.schema.document())?;
        self.schema.prune(&mut json)?;
        self.conform(json)
            .map_err(|faults| format!("the JSON does not fit the schema: {faults}"))
    }

    fn conform(&self, mut json: Value) -> Result<Value, String> {
        self.schema.check(&json)?;
        // A `Decimal`'s bounds are stated for the number alone.
        if decimal::read_spelt_numbers(&self.data_type, &mut json)? {
            self.schema.check(&json)?;
        }
        (self.data_type.conform(json)).map_err(|fault| fault.to_string())
    }
}

fn read_code(reply: &str, language: Language) -> Result<Value, String> {
    let (_, tag, other_tags) = language.names();
    let code =
        fenced_block(reply, &[&[tag], other_tags].concat()).map_err(|fault| match fault {
            NoBlock::Missing => {
                let shown = excerpt(reply, 60);
                format!("there is no fenced `{tag}` block in \"{shown}\"")
            }
            NoBlock::OtherTag(found) => {
                let found = excerpt(&found, 30);
                format!("the last fenced block is tagged `{found}`, not `{tag}`")
            }
            other => other.to_string(),
        })?;
    let lines = code.trim_end().split_inclusive('\n');
    let lines = Vec::from_iter(lines.skip_while(|line| line.trim().is_empty()));
    match language {
        _ if lines.is_empty() => Err("the last fenced block is empty".into()),
        // In COBOL's fixed format, a line's meaning depends on the column in which it starts.
        Language::Cobol => Ok(lines.concat().into()),
        _ => Ok(without_margin(&lines).into()),
    }
}

/// Joins `lines` without the indentation that they all share.
fn without_margin(lines: &[&str]) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let written = lines.iter().filter(|line| !line.trim().is_empty());
    let margin = written.map(|line| indent(line)).min().unwrap_or(0);
    (lines.iter())
        .map(|line| &line[indent(line).min(margin)..])
        .collect()
}
