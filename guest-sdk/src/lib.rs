//! Write warpline generator plugins in Rust.
