//! The sandbox, with real components. `cargo xtask plugins rust` builds them.

mod calls;
mod contract;
mod conversations;
mod examples;
mod grants;
mod hosts;
mod limits;
mod loading;
mod rows;
mod set_up;
mod support;
mod wat_guest;
