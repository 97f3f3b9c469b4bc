//! Images and audio for a chat request.

use std::path::PathBuf;

use warpline_conversation::media::{Given, MOST_FILE_BYTES, MediaReader, Modality, read_file};
use warpline_core::model::Media;
use warpline_text::excerpt;
use wasmtime::Result;
use wasmtime::component::Resource;

use super::chat::ChatDraft;
use super::{GuestResult, State, invalid_request, refusal};
use crate::contract::wit::grants::Host as _;
use crate::contract::wit::models as wit;

impl State {
    pub(super) async fn add_media(
        &mut self,
        chat: &Resource<ChatDraft>,
        given: wit::Media,
        modality: Modality,
    ) -> Result<()> {
        match self.media(given, modality).await? {
            Ok(media) => {
                let (Media::Url(text) | Media::Base64 { data: text, .. }) = &media;
                self.extend(chat, text.len())?
                    .media
                    .push(modality.block(media));
            }
            Err(mut failure) => {
                failure.message = format!("the {modality} cannot be sent: {}", failure.message);
                self.extend(chat, 0)?.refusal.get_or_insert(failure);
            }
        }
        Ok(())
    }

    async fn media(&mut self, given: wit::Media, modality: Modality) -> GuestResult<Media> {
        let of_bytes = |bytes: Vec<u8>| match bytes.len() {
            0..=MOST_FILE_BYTES => modality.of_bytes(&bytes).map_err(invalid_request),
            _ => Err(invalid_request(format!(
                "it is over {} MiB",
                MOST_FILE_BYTES >> 20
            ))),
        };
        let reference = match given {
            wit::Media::Bytes(bytes) => return Ok(of_bytes(bytes)),
            wit::Media::Reference(reference) => reference,
        };
        let (reference, reader) = (
            reference.trim(),
            MediaReader {
                modality,
                ..MediaReader::default()
            },
        );
        if reference.contains('/') && self.granted.folder_of(reference).is_some() {
            return Ok(self.read_file(reference.into()).await?.and_then(of_bytes));
        }
        let shown = excerpt(reference, 100);
        Ok(match reader.read(reference) {
            Err(cause) => Err(invalid_request(cause)),
            // The provider fetches an address, so it could carry a row to any host.
            Ok(Given::Media(Media::Url(address))) if !self.granted.covers(&address) => {
                Err(refusal(
                    "not_granted",
                    "its host is not among the plugin's `grants.hosts`".into(),
                ))
            }
            Ok(Given::Media(media)) => Ok(media),
            Ok(Given::File(path)) => {
                let dataset: [PathBuf; 1] = [self.role.work()?.cell(0).run().folder.clone()];
                let read =
                    tokio::task::spawn_blocking(move || read_file(&path, &dataset, modality));
                read.await?.map_err(|_| {
                    let message = format!("`{shown}` is no {modality} in the dataset's folder, and starts with none of the plugin's `grants.folders`");
                    refusal("not_found", message)
                })
            }
        })
    }
}
