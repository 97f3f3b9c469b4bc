//! Providers' batch routes, in OpenAI's protocol and Anthropic's. Nothing here keeps a batch's state.

mod body;
mod fault;
mod remote;
mod request;
mod results;
mod route;

pub use body::BatchBody;
pub use fault::{BatchFault, Obstacle};
pub use remote::{BatchState, Ending, RemoteBatch};
pub(crate) use request::Batching;
pub use request::{SentRequest, Setback};
pub use results::Outcome;
pub use route::{BatchLimits, BatchRoute};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Protocol {
    /// Requests and results are files, which have a life of their own.
    Files,
    /// Anthropic's: a batch holds its requests and results itself, and nothing that the sender chose.
    Inline,
}
