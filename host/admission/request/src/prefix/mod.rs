//! Prompts' prefixes: which requests share one, and which replica has read it.

mod caches;
mod reuse;
mod siblings;

use std::borrow::Borrow;
use std::ops::Deref;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(crate) use self::caches::{Caches, Need, Use, Visit};
pub(crate) use self::reuse::Reuse;
pub(crate) use self::siblings::Siblings;

/// The least shared text that is worth changing a request's order or place for.
pub(crate) const LONG_BYTES: u32 = 1024;

/// A point in a prompt. Two prompts have the same cut only if they are alike up to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cut {
    pub hash: u64,
    /// The size of all that comes before it.
    pub bytes: u32,
    /// It lies at the end of a line or of a part, so a provider's cache mark may go there.
    is_break: bool,
}

impl Cut {
    /// The point before any text.
    pub(crate) const START: Self = Self {
        hash: 0,
        bytes: 0,
        is_break: false,
    };
}

/// A prompt's cuts, in order. A prompt that is not long has none, and costs admission nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(Arc<[Cut]>);

impl Prefix {
    pub(crate) fn bytes(&self) -> u32 {
        self.last().map_or(0, |cut| cut.bytes)
    }

    /// The deepest place for a provider's cache mark, within the text that the two have in common.
    pub fn shared_mark(&self, other: &Self) -> Option<Cut> {
        last_break(&self[..self.shared_with(other)]).map(|position| self[position])
    }

    /// How many cuts the two have in common.
    pub(crate) fn shared_with(&self, other: &[Cut]) -> usize {
        self.iter().zip(other).take_while(|(a, b)| a == b).count()
    }
}

impl Deref for Prefix {
    type Target = [Cut];

    fn deref(&self) -> &[Cut] {
        &self.0
    }
}

impl Borrow<[Cut]> for Prefix {
    fn borrow(&self) -> &[Cut] {
        &self.0
    }
}

/// Cuts a prompt, which is given part by part in the order that a model reads it.
#[derive(Default)]
pub struct PrefixBuilder {
    cuts: Vec<Cut>,
    hash: u64,
    bytes: usize,
    last_break: usize,
}

impl PrefixBuilder {
    /// Adds a text. Its cuts lie at line ends where it has any, and are further apart the longer the
    /// prompt is, so that even a book has few.
    pub fn text(&mut self, text: &str) {
        let mut rest = text.as_bytes();
        loop {
            let spacing = (self.bytes / 16).max(512);
            let next_break = (self.last_break + spacing).max(LONG_BYTES as usize);
            let (from, to) = (next_break.saturating_sub(self.bytes).max(1), 2 * spacing);
            let line_end = (from..to.min(rest.len())).find(|&at| rest[at] == b'\n');
            let Some(at) = line_end.or((to < rest.len()).then_some(to)) else {
                return self.whole(rest, rest.len());
            };
            self.cut(&rest[..at], at, line_end.is_some());
            rest = &rest[at..];
        }
    }

    /// Adds a part that is read whole or not at all, such as an image, and counts it as `bytes` of text.
    pub fn whole(&mut self, content: &[u8], bytes: usize) {
        self.cut(content, bytes, true);
    }

    /// Adds something that tells two prompts apart and takes no time to read, such as a message's role.
    pub fn tag(&mut self, tag: &str) {
        self.hash = xxh3_64_with_seed(tag.as_bytes(), self.hash);
    }

    /// The size of the parts so far, in the bytes that cuts count.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn finish(self) -> Prefix {
        match self.cuts.is_empty() {
            true => Prefix::default(),
            false => Prefix(self.cuts.into()),
        }
    }

    fn cut(&mut self, content: &[u8], bytes: usize, is_break: bool) {
        self.hash = xxh3_64_with_seed(content, self.hash);
        self.bytes += bytes;
        if bytes == 0 || self.bytes < LONG_BYTES as usize {
            return;
        }
        if is_break {
            self.last_break = self.bytes;
        }
        self.cuts.push(Cut {
            hash: self.hash,
            bytes: u32::try_from(self.bytes).unwrap_or(u32::MAX),
            is_break,
        });
    }
}

/// The most cuts that an endpoint remembers having seen, and likewise having sent.
const MOST_CUTS_KEPT: usize = 56_000;

/// The deepest of `cuts` at which a provider's cache mark may go.
pub(crate) fn last_break(cuts: &[Cut]) -> Option<usize> {
    /// No provider caches less than 512 tokens.
    const LEAST_MARKED_BYTES: u32 = 2048;
    (cuts.iter()).rposition(|cut| cut.is_break && cut.bytes >= LEAST_MARKED_BYTES)
}
