//! Shows a dataset to people: the page of `warpline view`, and the forms that `preview` shares with it.

mod bins;
mod distribution;
mod job;
mod overview;
mod query;
mod reader;
mod server;
mod shown;
mod viewer;

pub use server::Server;
pub use shown::{CodeColumns, Entry, Message, Score, Shown};
