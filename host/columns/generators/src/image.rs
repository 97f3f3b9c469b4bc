use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use rand::RngExt;
use reqwest::{Client, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::fs;
use warpline_config::GenerationType;
use warpline_conversation::media::{Format, MOST_FILE_BYTES, Modality};
use warpline_core::model::{ImageRequest, Media};
use warpline_core::{
    Calls, Cell, CellResult, DataType, Failure, Placement, Problem, Reason, Recovery, decode,
};

use crate::built_in::{Built, Column};
use crate::media::{Context, ContextKeys};
use crate::model_column::{Asks, ModelColumn, Prompt, describe, question};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    /// A template over other columns.
    prompt: String,
    model_alias: String,
    /// Media from other columns, sent before the prompt.
    multi_modal_context: Option<Vec<ContextKeys>>,
}

struct Images {
    alias: String,
    prompt: Option<Prompt>,
    context: Context,
    /// Under the dataset's folder.
    subfolder: String,
    client: Client,
}

pub(crate) fn build(column: &Column<'_>) -> Built {
    let keys: Keys = decode(&column.keys)?;
    let name = column.name;
    if name.contains(['/', '\\', ':', '\0']) || name.trim_matches('.').is_empty() {
        return Err(
            Problem::new(format!("`{name}` cannot name the folder for its images"))
                .fix("use a name without `/`, `\\` or `:`")
                .at("name"),
        );
    }
    let paths = DataType::list(DataType::Text);
    let mut description = describe(column, paths, &keys.model_alias, GenerationType::Image)?;
    // Decoding a picture takes long enough to hold up other requests.
    description.placement = Placement::Compute;
    let context = Context::new(keys.multi_modal_context, column.job)?;
    let asker = Images {
        alias: keys.model_alias,
        prompt: Prompt::beside(&context, &keys.prompt)?,
        context,
        subfolder: format!("images/{name}"),
        client: warpline_http::client().map_err(Problem::new)?,
    };
    let description = (asker.prompt.iter()).fold(description, |sum, prompt| prompt.declare(sum));
    let description = asker.context.declare(description);
    Ok(Arc::new(ModelColumn { description, asker }))
}

impl Asks for Images {
    async fn ask(&self, cell: Cell<'_>) -> CellResult {
        let (context, prompt) = question(&self.context, self.prompt.as_ref(), cell).await?;
        let request = ImageRequest { prompt, context };
        let mut calls = cell.calls();
        let images = calls.image(&self.alias, request).await?.images;
        if images.is_empty() {
            return Err(Failure::new(Reason::EmptyReply, "the model sent no image"));
        }
        let mut names = cell.random();
        let mut paths = Vec::new();
        for image in images {
            let bytes = self.bytes_of(image, &mut calls).await?;
            let format = Format::of(&bytes, Modality::Image).ok_or_else(not_an_image)?;
            let name = uuid::Builder::from_random_bytes(names.random()).into_uuid();
            let path = format!("{}/{name}.{format}", self.subfolder);
            let file = cell.run().folder.join(&path);
            save(&file, bytes).await.map_err(|error| {
                let message = format!("cannot write {}: {error}", file.display());
                Failure::new(Reason::Storage, message).recover_by(Recovery::StopRun)
            })?;
            paths.push(path);
        }
        Ok(Value::from(paths).into())
    }
}

impl Images {
    async fn bytes_of(&self, image: Media, calls: &mut Calls) -> Result<Vec<u8>, Failure> {
        let decode = |data: &str| {
            STANDARD_PAD_INDIFFERENT
                .decode(data)
                .map_err(|_| not_an_image())
        };
        match image {
            Media::Base64 { data, .. } => decode(&data),
            // Such links expire, so the journal keeps what they led to.
            Media::Url(url) => {
                let request = json!({"download": url});
                let fetched = calls.journalled(&request, download(self.client.clone(), url));
                decode(fetched.await?.as_str().unwrap_or_default())
            }
        }
    }
}

async fn download(client: Client, url: String) -> Result<Value, Failure> {
    let failed = |cause: String| {
        let message = format!("cannot download the image that the model made: {cause}");
        Failure::new(Reason::Connection, message).recover_by(Recovery::Defer)
    };
    let response = client.get(url).timeout(DOWNLOAD_TIMEOUT).send().await;
    let response = (response.and_then(Response::error_for_status))
        .map_err(|error| failed(warpline_http::describe(error)))?;
    let bytes = warpline_http::read_body(response, MOST_FILE_BYTES)
        .await
        .map_err(|error| failed(error.to_string()))?;
    Format::of(&bytes, Modality::Image).ok_or_else(not_an_image)?;
    Ok(STANDARD.encode(bytes).into())
}

/// A resumed run writes the file again, so it appears by rename, whole or not at all.
async fn save(file: &Path, bytes: Vec<u8>) -> std::io::Result<()> {
    let partial = file.with_extension("partial");
    fs::create_dir_all(file.parent().unwrap_or(file)).await?;
    fs::write(&partial, bytes).await?;
    fs::rename(partial, file).await
}

fn not_an_image() -> Failure {
    Failure::new(
        Reason::InvalidReply,
        "the model sent no PNG, JPEG, GIF or WebP image",
    )
}
