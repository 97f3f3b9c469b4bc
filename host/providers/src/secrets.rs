use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::VecDeque;

use parking_lot::RwLock;

const STAND_IN: &str = "[redacted]";

/// What a provider is sent in confidence, and may echo.
#[derive(Default)]
pub(crate) struct Secrets {
    /// The latest keys, since a reply may echo one that has been replaced.
    keys: RwLock<VecDeque<String>>,
    /// From headers and `extra_body`.
    others: RwLock<Vec<String>>,
}

impl Secrets {
    pub(crate) fn add_key(&self, key: &str) {
        const SHORTEST: usize = 4;
        const MOST_KEPT: usize = 32;
        let mut keys = self.keys.write();
        if key.len() >= SHORTEST && keys.front().is_none_or(|latest| latest != key) {
            keys.push_front(key.into());
            keys.truncate(MOST_KEPT);
        }
    }

    pub(crate) fn add_words_of(&self, value: &str) {
        const SHORTEST: usize = 8;
        let words = (value.split_whitespace()).filter(|word| word.len() >= SHORTEST);
        self.others.write().extend(words.map(Into::into));
    }

    /// For the text of an error.
    pub(crate) fn hide(&self, text: &str) -> String {
        let (keys, others) = (self.keys.read(), self.others.read());
        let mut all = Vec::from_iter(keys.iter().chain(others.iter()));
        // One may contain another.
        all.sort_by_key(|secret| Reverse(secret.len()));
        (all.into_iter()).fold(text.to_owned(), |text, secret| {
            text.replace(secret, STAND_IN)
        })
    }

    /// For a reply that will be stored. It may honestly contain a short key such as `ollama`.
    pub(crate) fn hide_key<'a>(&self, text: &'a str) -> Cow<'a, str> {
        const SHORTEST_UNMISTAKABLE: usize = 16;
        (self.keys.read().iter())
            .filter(|key| key.len() >= SHORTEST_UNMISTAKABLE && text.contains(*key))
            .fold(text.into(), |text, key| text.replace(key, STAND_IN).into())
    }
}
