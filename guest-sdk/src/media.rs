/// An image or audio for a model: bytes, or a text as a cell gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Media {
    /// The content of a PNG, JPEG, GIF, WebP, MP3 or WAV file.
    Bytes(Vec<u8>),
    /// Base64, a `data:` URI, an address on a granted host, or the path of a file in a granted folder
    /// or in the dataset's folder.
    Reference(String),
}

impl From<Vec<u8>> for Media {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<&[u8]> for Media {
    fn from(bytes: &[u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<String> for Media {
    fn from(reference: String) -> Self {
        Self::Reference(reference)
    }
}

impl From<&str> for Media {
    fn from(reference: &str) -> Self {
        Self::Reference(reference.into())
    }
}

impl From<&String> for Media {
    fn from(reference: &String) -> Self {
        Self::Reference(reference.clone())
    }
}
