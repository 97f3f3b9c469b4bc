mod failures;
mod limits;
mod mock;
mod network;
mod protocols;
mod replies;
mod setup;
mod support;
