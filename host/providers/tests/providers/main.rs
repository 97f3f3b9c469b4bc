mod failures;
mod limits;
mod mock;
mod network;
mod protocols;
mod setup;
mod support;
