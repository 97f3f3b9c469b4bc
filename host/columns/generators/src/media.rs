//! `multi_modal_context`: images, audio and video from a row's cells.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use warpline_conversation::media::{Encoding, Format, Given, MediaReader, Modality, read_file};
use warpline_core::model::{Block, Media};
use warpline_core::{Cell, Description, Failure, Input, JobContext, Problem, Reason, ValueRef};
use warpline_text::excerpt;

const KEY: &str = "multi_modal_context";

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ContextKeys {
    #[serde(default)]
    modality: Modality,
    /// Its cells hold one item, a list, or a list as JSON text.
    column_name: String,
    /// Detected for each item unless set.
    data_type: Option<Encoding>,
    image_format: Option<Format>,
    audio_format: Option<Format>,
    video_format: Option<Format>,
}

/// The cells that go before a prompt.
pub(crate) struct Context(Vec<Source>);

struct Source {
    column: String,
    reader: MediaReader,
    /// Where a cell may name a file, besides the dataset's folder.
    folders: Vec<PathBuf>,
}

impl Context {
    pub(crate) fn new(
        entries: Option<Vec<ContextKeys>>,
        job: &JobContext<'_>,
    ) -> Result<Self, Problem> {
        let sources = (entries.into_iter().flatten().enumerate()).map(|(index, keys)| {
            Source::new(keys, job).map_err(|problem| problem.at(index).at(KEY))
        });
        sources.collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, modality: Modality) -> bool {
        self.0
            .iter()
            .any(|source| source.reader.modality == modality)
    }

    pub(crate) fn declare(&self, mut description: Description) -> Description {
        let inputs = self.0.iter().enumerate().map(|(index, source)| Input {
            column: source.column.clone(),
            named_at: vec![KEY.into(), index.into(), "column_name".into()],
        });
        description.inputs.extend(inputs);
        description
    }

    pub(crate) async fn blocks(&self, cell: Cell<'_>) -> Result<Vec<Block>, Failure> {
        let mut blocks = Vec::new();
        for source in &self.0 {
            let (column, modality) = (&source.column, source.reader.modality);
            let unusable = |cause| {
                Failure::new(
                    Reason::Input,
                    format!("`{column}` holds no usable {modality}: {cause}"),
                )
            };
            for item in items(cell.value(&source.column)).map_err(unusable)? {
                let media = source.read(item.trim(), &cell.run().folder).await;
                blocks.push(modality.block(media.map_err(unusable)?));
            }
        }
        Ok(blocks)
    }
}

fn items(cell: Option<ValueRef<'_>>) -> Result<Vec<String>, String> {
    match cell.unwrap_or(ValueRef::Null) {
        ValueRef::Text(text) => {
            Ok(serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()]))
        }
        other => Vec::deserialize(&*other.to_json()).map_err(|_| {
            let shown = excerpt(&other.to_json().to_string(), 60);
            format!("expected text or a list of texts, found {shown}")
        }),
    }
}

impl Source {
    fn new(keys: ContextKeys, job: &JobContext<'_>) -> Result<Self, Problem> {
        let modality = keys.modality;
        let (format, choices) = match modality {
            Modality::Image => (keys.image_format, "png, jpg, jpeg, gif, webp"),
            Modality::Audio => (keys.audio_format, "mp3, wav"),
            Modality::Video => (keys.video_format, "mp4, mov, webm"),
        };
        let key = format!("{modality}_format");
        match format {
            None if keys.data_type == Some(Encoding::Base64) => {
                Err(Problem::new(format!("`data_type: base64` needs `{key}`"))
                    .fix(format!("add it, as one of: {choices}")))
            }
            Some(format) if format.modality() != modality => {
                Err(Problem::new(format!("`{format}` is no {modality} format"))
                    .fix(format!("use one of: {choices}"))
                    .at(key.as_str()))
            }
            _ => Ok(Self {
                column: keys.column_name,
                reader: MediaReader {
                    modality,
                    encoding: keys.data_type,
                    format,
                },
                folders: job.media_folders.into(),
            }),
        }
    }

    async fn read(&self, item: &str, dataset: &Path) -> Result<Media, String> {
        let path = match self.reader.read(item)? {
            Given::Media(media) => return Ok(media),
            Given::File(path) => path,
        };
        let (folders, modality) = (
            [&[dataset.into()], &*self.folders].concat(),
            self.reader.modality,
        );
        let reading = tokio::task::spawn_blocking(move || read_file(&path, &folders, modality));
        (reading.await.unwrap_or_else(|error| Err(error.into())))
            .map_err(|error| format!("cannot read `{}`: {error}", excerpt(item, 200)))
    }
}
