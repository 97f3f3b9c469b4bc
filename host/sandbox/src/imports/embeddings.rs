//! Calls to embedding models.

use futures::{FutureExt, TryFutureExt};
use wasmtime::Result;
use wasmtime::component::Resource;

use super::calls::{CallResult, Pending};
use super::{Draft, GuestResult, State};
use crate::contract::wit::models as wit;

#[allow(unreachable_pub)]
#[derive(Clone)]
pub struct Embedding {
    alias: String,
    texts: Vec<String>,
}

#[allow(unreachable_pub)]
pub type EmbeddingDraft = Draft<Embedding>;

impl wit::HostEmbeddingRequest for State {
    fn new(&mut self, alias: String) -> Result<Resource<EmbeddingDraft>> {
        let bytes = alias.len();
        self.draft(
            Embedding {
                alias,
                texts: Vec::new(),
            },
            bytes,
        )
    }

    fn add_text(&mut self, request: Resource<EmbeddingDraft>, text: String) -> Result<()> {
        self.extend(&request, text.len())?.texts.push(text);
        Ok(())
    }

    fn send(
        &mut self,
        request: Resource<EmbeddingDraft>,
        row: Resource<wit::Row>,
    ) -> Result<Resource<Pending>> {
        let draft = self.handles.get(&request)?;
        let (Embedding { alias, texts }, bytes) = (draft.request.clone(), draft.bytes);
        let declared = self.check_alias(&alias)?;
        self.send_call(&row, bytes, |calls| {
            declared?;
            if texts.is_empty() {
                return Ok(futures::future::ok(CallResult::Vectors(Vec::new())).boxed());
            }
            let reply = calls.embed(&alias, texts);
            Ok(reply
                .map_ok(|reply| CallResult::Vectors(reply.embeddings))
                .boxed())
        })
    }

    fn drop(&mut self, request: Resource<EmbeddingDraft>) -> Result<()> {
        self.discard(request)
    }
}

impl wit::HostEmbeddingReply for State {
    async fn vectors(&mut self, reply: Resource<Pending>) -> GuestResult<Vec<Vec<f64>>> {
        self.await_call(reply, |answer| match answer {
            CallResult::Vectors(vectors) => Some(Ok(vectors.clone())),
            _ => None,
        })
        .await
    }

    fn drop(&mut self, reply: Resource<Pending>) -> Result<()> {
        self.cancel_call(reply)
    }
}
