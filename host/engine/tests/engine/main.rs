//! The engine on simulated time, against the mock provider.

mod capacity;
mod correlation;
mod failures;
mod metadata;
mod outages;
mod properties;
mod replicas;
mod scheduling;
mod steps;
mod support;
mod verdicts;
