//! The engine on simulated time, against the mock provider.

mod capacity;
mod failures;
mod metadata;
mod properties;
mod scheduling;
mod support;
