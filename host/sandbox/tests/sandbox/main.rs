//! The sandbox, with real components. `cargo xtask plugins rust` builds them.

mod calls;
mod contract;
mod examples;
mod grants;
mod limits;
mod loading;
mod rows;
mod support;
mod wat_guest;
