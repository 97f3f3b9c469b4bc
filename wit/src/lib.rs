//! The WIT contract of warpline's generator plugins, for the crates that bind or carry it.

/// The text of `generator.wit`. Its worlds are `plugin` and `plugin-with-set-up`.
pub const CONTRACT: &str = include_str!("../generator.wit");

/// The version of the `warpline:generator` package.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This crate's files by path, for projects that hold a copy of it.
#[doc(hidden)]
pub const SOURCES: &[(&str, &str)] = &[
    ("Cargo.toml", include_str!("../standalone.toml")),
    ("standalone.toml", include_str!("../standalone.toml")),
    ("build.rs", include_str!("../build.rs")),
    ("generator.wit", CONTRACT),
    ("src/lib.rs", include_str!("lib.rs")),
];

include!(concat!(env!("OUT_DIR"), "/bind.rs"));
