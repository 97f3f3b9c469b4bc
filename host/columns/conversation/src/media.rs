//! Images, audio and video: their formats, and the forms in which a text gives them.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_PAD_INDIFFERENT};
use schemars::JsonSchema;
use serde::Deserialize;
use warpline_config::paths::is_visible_in;
use warpline_core::model::{Block, Media};
use warpline_text::excerpt;

pub const MOST_FILE_BYTES: usize = 64 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Modality {
    #[default]
    Image,
    Audio,
    Video,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Encoding {
    Url,
    Base64,
}

#[derive(Clone, Copy, Deserialize, JsonSchema, strum::Display, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Format {
    Png,
    #[serde(alias = "jpeg")]
    #[strum(to_string = "jpg", serialize = "jpeg")]
    Jpg,
    Gif,
    Webp,
    Mp3,
    Wav,
    Mp4,
    Mov,
    Webm,
}

impl Format {
    /// Recognises a file of this modality by its first bytes.
    pub fn of(bytes: &[u8], modality: Modality) -> Option<Self> {
        let format = match (bytes, bytes.get(4..8), bytes.get(8..12)) {
            ([0x89, b'P', b'N', b'G', ..], ..) => Self::Png,
            ([0xff, 0xd8, 0xff, ..], ..) => Self::Jpg,
            ([b'G', b'I', b'F', b'8', ..], ..) => Self::Gif,
            ([b'R', b'I', b'F', b'F', ..], _, Some(b"WEBP")) => Self::Webp,
            ([b'R', b'I', b'F', b'F', ..], _, Some(b"WAVE")) => Self::Wav,
            ([b'I', b'D', b'3', ..] | [0xff, 0xe0..=0xff, ..], ..) => Self::Mp3,
            (_, Some(b"ftyp"), Some(b"qt  ")) => Self::Mov,
            (_, Some(b"ftyp"), _) => Self::Mp4,
            ([0x1a, 0x45, 0xdf, 0xa3, ..], ..) => Self::Webm,
            _ => return None,
        };
        (format.modality() == modality).then_some(format)
    }

    pub fn modality(self) -> Modality {
        self.kind().0
    }

    fn kind(self) -> (Modality, &'static str) {
        match self {
            Self::Png => (Modality::Image, "image/png"),
            Self::Jpg => (Modality::Image, "image/jpeg"),
            Self::Gif => (Modality::Image, "image/gif"),
            Self::Webp => (Modality::Image, "image/webp"),
            Self::Mp3 => (Modality::Audio, "audio/mpeg"),
            Self::Wav => (Modality::Audio, "audio/wav"),
            Self::Mp4 => (Modality::Video, "video/mp4"),
            Self::Mov => (Modality::Video, "video/quicktime"),
            Self::Webm => (Modality::Video, "video/webm"),
        }
    }

    fn holding(self, data: String) -> Media {
        Media::Base64 {
            media_type: self.kind().1.into(),
            data,
        }
    }
}

impl Modality {
    pub fn block(self, media: Media) -> Block {
        match self {
            Self::Image => Block::Image(media),
            Self::Audio => Block::Audio(media),
            Self::Video => Block::Video(media),
        }
    }

    /// The content of a file as media.
    pub fn of_bytes(self, bytes: &[u8]) -> Result<Media, String> {
        let format =
            Format::of(bytes, self).ok_or_else(|| format!("it is in no known {self} format"))?;
        Ok(format.holding(STANDARD.encode(bytes)))
    }
}

/// How texts that give media are read.
#[derive(Clone, Copy, Default)]
pub struct MediaReader {
    pub modality: Modality,
    /// Detected for each text unless set.
    pub encoding: Option<Encoding>,
    /// For base64 whose format cannot be recognised.
    pub format: Option<Format>,
}

/// What a text stands for.
pub enum Given {
    Media(Media),
    /// Read it with [`read_file`].
    File(PathBuf),
}

impl MediaReader {
    /// `item` is an address, a `data:` URI, base64 or a file's path.
    pub fn read(self, item: &str) -> Result<Given, String> {
        let in_data_uri = item
            .strip_prefix("data:")
            .and_then(|uri| uri.split_once(";base64,"));
        let is_web_address = (item.split_once("://")).is_some_and(|(scheme, _)| {
            scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https")
        });
        let names_file = (item.rsplit_once('.'))
            .and_then(|(_, extension)| extension.parse::<Format>().ok())
            .is_some_and(|format| format.modality() == self.modality);
        Ok(Given::Media(match (in_data_uri, self.encoding) {
            (Some((_, data)), _) => self.read_base64(data)?,
            (_, None) if is_web_address => Media::Url(item.into()),
            (_, None) if names_file => return Ok(Given::File(item.into())),
            (_, Some(Encoding::Url)) if item.contains("://") => Media::Url(item.into()),
            (_, Some(Encoding::Url)) => {
                return Err(format!("`{}` is not a URL", excerpt(item, 60)));
            }
            _ => self.read_base64(item)?,
        }))
    }

    fn read_base64(self, item: &str) -> Result<Media, String> {
        let data: String = item.split_ascii_whitespace().collect();
        let bytes = (STANDARD_PAD_INDIFFERENT.decode(&data).ok()).filter(|bytes| !bytes.is_empty());
        let format = bytes.and_then(|bytes| Format::of(&bytes, self.modality).or(self.format));
        format.map(|format| format.holding(data)).ok_or_else(|| {
            let shown = excerpt(item, 60);
            format!(
                "`{shown}` is not base64 of a known {} format",
                self.modality
            )
        })
    }
}

/// The path comes from a cell, so it must lead to a file that is in one of `folders`, and not hidden.
pub fn read_file(path: &Path, folders: &[PathBuf], modality: Modality) -> io::Result<Media> {
    let found = folders.iter().find_map(|folder| {
        let folder = folder.canonicalize().ok()?;
        let file = folder.join(path).canonicalize().ok()?;
        (is_visible_in(&file, &folder) && file.is_file()).then_some(file)
    });
    let file = File::open(found.ok_or_else(|| {
        io::Error::other(
            "it is not in the dataset's, the seed's or the job's folder; move it there",
        )
    })?)?;
    let mut bytes = Vec::new();
    file.take(MOST_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > MOST_FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is over {} MiB",
            MOST_FILE_BYTES >> 20
        )));
    }
    modality.of_bytes(&bytes).map_err(io::Error::other)
}
