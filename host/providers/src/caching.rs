//! A chat request as a server's prefix cache sees it, and the marks that ask a hosted one to keep a part.

use std::ops::Range;

use warpline_core::model::{Block, ChatRequest, Media, Message};
use warpline_request_admission::{Cut, Prefix, PrefixBuilder};

use crate::model::MEDIUM_BYTES;

/// A part of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Tools,
    /// A block of a user's message, or with block 0 the whole of another message.
    Message {
        message: usize,
        block: usize,
    },
}

/// The cuts of a request that are worth keeping in a provider's cache.
#[derive(Clone, Copy, Default)]
pub(crate) struct CacheMarks<'a>(pub &'a [Cut]);

impl CacheMarks<'_> {
    /// OpenAI's `prompt_cache_key`. Requests with one key go to one cache, so it stands for the first
    /// mark that covers most of the marked text, and not for a later one that few requests share.
    pub(crate) fn key(self) -> Option<String> {
        let last = self.0.last()?;
        let cut = self.0.iter().find(|cut| cut.bytes > last.bytes / 2)?;
        Some(format!("{:016x}", cut.hash))
    }

    /// Each mark's part, and how many of its bytes come before the mark.
    pub(crate) fn places(self, request: &ChatRequest) -> Vec<(Part, usize)> {
        let mut places = Vec::new();
        if !self.0.is_empty() {
            cut_up(request, |part, bytes| {
                let ends = self.0.iter().map(|cut| cut.bytes as usize);
                let inside = ends.filter(|&end| bytes.start < end && end <= bytes.end);
                places.extend(inside.map(|end| (part, end - bytes.start)));
            });
        }
        places
    }
}

pub(crate) fn prefix(request: &ChatRequest) -> Prefix {
    cut_up(request, |_, _| {})
}

/// Gives `each` the range of the prompt that each part takes. Models read the tools first.
fn cut_up(request: &ChatRequest, mut each: impl FnMut(Part, Range<usize>)) -> Prefix {
    let mut prefix = PrefixBuilder::default();
    let mut add = |part, role: &str, fill: &dyn Fn(&mut PrefixBuilder)| {
        let start = prefix.bytes();
        prefix.tag(role);
        fill(&mut prefix);
        each(part, start..prefix.bytes());
    };
    let whole =
        |text: String| move |prefix: &mut PrefixBuilder| prefix.whole(text.as_bytes(), text.len());
    if !request.tools.is_empty() {
        let tools = (request.tools.iter())
            .map(|tool| format!("{}{}{}", tool.name, tool.description, tool.parameters));
        add(Part::Tools, "tools", &whole(tools.collect()));
    }
    for (message, content) in request.messages.iter().enumerate() {
        let part = |block| Part::Message { message, block };
        match content {
            Message::System(text) => add(part(0), "system", &|prefix| prefix.text(text)),
            Message::User(blocks) => {
                for (index, block) in blocks.iter().enumerate() {
                    add(part(index), "user", &|prefix| match block {
                        Block::Text(text) => prefix.text(text),
                        Block::Image(media) | Block::Audio(media) | Block::Video(media) => {
                            let (Media::Url(data) | Media::Base64 { data, .. }) = media;
                            prefix.whole(data.as_bytes(), MEDIUM_BYTES);
                        }
                    });
                }
            }
            Message::Assistant(reply) => {
                let calls = reply
                    .tool_calls
                    .iter()
                    .flat_map(|call| [&*call.id, &*call.arguments]);
                add(
                    part(0),
                    "assistant",
                    &whole(calls.chain([&*reply.content]).collect()),
                );
            }
            Message::Tool { content, .. } => {
                add(part(0), "tool", &|prefix| {
                    prefix.whole(content.as_bytes(), content.len())
                });
            }
        }
    }
    prefix.finish()
}
