use std::borrow::Cow;
use std::cmp::Reverse;

const STAND_IN: &str = "[redacted]";

/// What a provider is sent in confidence, and may echo.
pub(crate) struct Secrets {
    /// Longest first, since one may contain another.
    all: Vec<String>,
    /// Unless it is a word such as `ollama`, which an honest answer may contain.
    key: Option<String>,
}

impl Secrets {
    pub(crate) fn new<'a>(
        key: Option<&'a str>,
        header_values: impl Iterator<Item = &'a str>,
    ) -> Self {
        const SHORTEST_KEY: usize = 4;
        const SHORTEST_IN_HEADER: usize = 8;
        const SHORTEST_UNMISTAKABLE: usize = 16;
        let in_headers = header_values
            .flat_map(str::split_whitespace)
            .filter(|word| word.len() >= SHORTEST_IN_HEADER);
        let mut all: Vec<String> = (key.filter(|key| key.len() >= SHORTEST_KEY).into_iter())
            .chain(in_headers)
            .map(Into::into)
            .collect();
        all.sort_by_key(|secret| Reverse(secret.len()));
        Self {
            all,
            key: key
                .filter(|key| key.len() >= SHORTEST_UNMISTAKABLE)
                .map(Into::into),
        }
    }

    /// For the text of an error.
    pub(crate) fn hide(&self, text: &str) -> String {
        (self.all.iter()).fold(text.to_owned(), |text, secret| {
            text.replace(secret, STAND_IN)
        })
    }

    /// For a reply that will be stored.
    pub(crate) fn hide_key<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.key {
            Some(key) if text.contains(key) => text.replace(key, STAND_IN).into(),
            _ => text.into(),
        }
    }
}
