//! Drives a recorder as the engine does, on simulated time.

mod aggregates;
mod otel;
mod script;
mod sinks;
mod trace;
mod view;
