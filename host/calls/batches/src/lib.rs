//! Takes requests through providers' batch routes, and never submits one twice.
//!
//! During a pass, the gateway parks requests in [`Batches`], which spools them to disk. After it, the
//! [`Courier`] submits them, waits, and puts the answers into the journal. The [`Outbox`] is the file
//! that tells any later process which batches are with a provider.

mod batches;
mod courier;
mod outbox;
mod record;
mod spool;

pub use batches::{BatchProgress, Batches};
pub use courier::{Courier, Routes};
pub use outbox::Outbox;
pub use record::{Record, Stage, digest};
