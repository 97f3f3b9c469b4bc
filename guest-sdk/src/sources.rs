//! The SDKs' own files, which `warpline plugin new` copies into a project.

macro_rules! files {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../", $path)))),*]
    };
}

const RUST: &[(&str, &str)] = files![
    "src/column.rs",
    "src/error.rs",
    "src/grants.rs",
    "src/host/exports.rs",
    "src/host/imports.rs",
    "src/host/mod.rs",
    "src/host/scripted.rs",
    "src/host/scripted_chat.rs",
    "src/http.rs",
    "src/lib.rs",
    "src/log.rs",
    "src/media.rs",
    "src/metadata.rs",
    "src/models.rs",
    "src/plugin.rs",
    "src/row.rs",
    "src/testing.rs",
    "src/tools.rs",
    "src/trace.rs",
];

/// The Rust SDK as a crate that stands alone, by path, with the contract's crate under `contract/`.
pub fn rust() -> impl Iterator<Item = (String, &'static str)> {
    let own = [("Cargo.toml", include_str!("../standalone.toml"))];
    let own = own.into_iter().chain(RUST.iter().copied());
    let contract = warpline_wit::SOURCES.iter();
    own.map(|(path, text)| (path.to_owned(), text))
        .chain(contract.map(|(path, text)| (format!("contract/{path}"), *text)))
}

/// The WIT that, after the contract, gives the world of the Python and JavaScript interpreters.
pub const INTERPRETER_WORLD: &str = include_str!("../interpreter.wit");

/// The Python SDK, by path under `python/`.
pub const PYTHON: &[(&str, &str)] = files![
    "python/warpline/__init__.py",
    "python/warpline/_calls.py",
    "python/warpline/_host.py",
    "python/warpline/_loader.py",
    "python/warpline/_metadata.py",
    "python/warpline/_plugin.py",
    "python/warpline/_random.py",
    "python/warpline/_row.py",
    "python/warpline/_schema.py",
    "python/warpline/designer.py",
    "python/warpline/py.typed",
    "python/warpline/testing.py",
    "python/warpline_component.py",
];

/// The JavaScript SDK, by path under `js/`.
pub const JS: &[(&str, &str)] = files![
    "js/bundle.config.js",
    "js/component.js",
    "js/host.js",
    "js/index.js",
    "js/interpreter.js",
    "js/package.json",
    "js/runtime.js",
    "js/testing.js",
    "js/types.d.ts",
];
