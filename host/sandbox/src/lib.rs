//! Runs WebAssembly components as warpline generators.
