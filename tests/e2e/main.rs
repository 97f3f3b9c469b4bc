//! Runs the `warpline` binary as its users do. One test binary, since linking is slow.

mod support;
