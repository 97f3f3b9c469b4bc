//! Runs the `warpline` binary as its users do. One test binary, since linking is slow.

mod bad_input;
mod commands;
mod explain;
mod exports;
mod jobs;
mod layering;
mod monitoring;
mod plugins;
mod resume;
mod shards;
mod slurm;
mod support;
mod trust;
