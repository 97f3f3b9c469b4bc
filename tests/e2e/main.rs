//! Runs the `warpline` binary as its users do. One test binary, since linking is slow.

mod bad_input;
mod batches;
mod commands;
mod cost;
mod explain;
mod exports;
mod golden;
mod hub;
mod jobs;
mod layering;
mod monitoring;
mod plugins;
mod profiles;
mod replicas;
mod resume;
mod seeds;
mod shards;
mod slurm;
mod splits;
mod steps;
mod support;
mod trust;
mod view;
