//! Runs the `warpline` binary as its users do. One test binary, since linking is slow.

mod support;
mod bad_input;
mod commands;
mod explain;
mod jobs;
mod plugins;
mod layering;
mod monitoring;
mod resume;
mod shards;
mod slurm;
