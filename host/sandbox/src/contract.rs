//! The WIT's bindings, and a component's mismatch with them in words.

use std::sync::Arc;

use semver::Version;
use warpline_core::Problem;
use warpline_text::excerpt;
use wasmtime::Module;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{ComponentExportIndex, InstancePre};

use crate::compile::Compiled;
use crate::imports::State;

pub(crate) use bindings::exports::warpline::generator::scheduling_metadata;
pub(crate) use bindings::warpline::generator as wit;
pub(crate) use bindings::{Plugin as Guest, PluginIndices as GuestIndices};

#[allow(unreachable_pub)]
mod bindings {
    warpline_wit::bind!(
        wasmtime::component::bindgen,
        world: "plugin",
        imports: {
            "warpline:generator/models.[method]chat-request.add-image": async | trappable,
            "warpline:generator/models.[method]chat-request.add-audio": async | trappable,
            "warpline:generator/models.[method]chat-request.take-turn": async | trappable,
            "warpline:generator/models.[method]chat-reply.trace": async | trappable,
            "warpline:generator/models.[method]chat-reply.text": async | trappable,
            "warpline:generator/models.[method]chat-reply.reasoning": async | trappable,
            "warpline:generator/models.[method]embedding-reply.vectors": async | trappable,
            "warpline:generator/http.[method]http-response.status": async | trappable,
            "warpline:generator/http.[method]http-response.headers": async | trappable,
            "warpline:generator/http.[method]http-response.body": async | trappable,
            "warpline:generator/grants.read-file": async | trappable,
            "warpline:generator/grants.list-folder": async | trappable,
            default: trappable,
        },
        exports: { default: async },
        with: {
            "warpline:generator/models.chat-request": crate::imports::chat::ChatDraft,
            "warpline:generator/models.chat-reply": crate::imports::calls::Pending,
            "warpline:generator/models.embedding-request": crate::imports::embeddings::EmbeddingDraft,
            "warpline:generator/models.embedding-reply": crate::imports::calls::Pending,
            "warpline:generator/http.http-request": crate::imports::http::HttpDraft,
            "warpline:generator/http.http-response": crate::imports::calls::Pending,
        },
    );
}

const PACKAGE: &str = "warpline:generator";
const OFFERED: &str = warpline_wit::VERSION;
const REBUILD: &str = "build it with `warpline plugin build`";

/// A component that meets the contract, ready to be instantiated.
#[derive(Clone)]
pub(crate) struct Linked {
    pub(crate) component: InstancePre<State>,
    pub(crate) guest: Arc<GuestIndices>,
}

/// The interfaces that a component names.
pub(crate) struct Interfaces {
    /// That of the contract.
    pub(crate) version: String,
    pub(crate) imports: Vec<String>,
    pub(crate) exports: Vec<String>,
}

/// Checks that `wasm` is a component. A problem's cause completes a sentence about the file.
pub(crate) fn check_header(wasm: &[u8]) -> Result<(), Problem> {
    match wasm {
        [0, b'a', b's', b'm', _, _, 1, 0, ..] => Ok(()),
        [0, b'a', b's', b'm', ..] => {
            Err(Problem::new("is a core WebAssembly module, not a component").fix(REBUILD))
        }
        _ => Err(Problem::new("is not WebAssembly")
            .fix("name the `.wasm` file that `warpline plugin build` writes")),
    }
}

impl Interfaces {
    /// Refuses a component that is for another version of the contract, or for none.
    pub(crate) fn of(compiled: &Compiled) -> Result<Self, Problem> {
        let (shape, engine) = (
            compiled.component.component_type(),
            compiled.runtime.engine(),
        );
        // Modules and bare functions are the shell's own.
        let imports = (shape.imports(engine)).filter(|(_, import)| {
            compiled.parts.is_none() || !matches!(import.ty, ComponentItem::Module(_))
        });
        let exports = (shape.exports(engine))
            .filter(|(_, export)| matches!(export.ty, ComponentItem::ComponentInstance(_)));
        let imports = Vec::from_iter(imports.map(|(name, _)| name.to_owned()));
        let exports = Vec::from_iter(exports.map(|(name, _)| name.to_owned()));
        let mut versions = imports
            .iter()
            .chain(&exports)
            .filter_map(|name| contract_version(name));
        versions.try_for_each(check_version)?;
        let version = exports.iter().find_map(|name| contract_version(name));
        let version = version.ok_or_else(|| {
            Problem::new(format!(
                "is no warpline plugin: it exports nothing of {PACKAGE}@{OFFERED}"
            ))
            .fix("start from `warpline plugin new`; in Rust, name the plugin in `export!`")
        })?;
        Ok(Self {
            version: version.into(),
            imports,
            exports,
        })
    }
}

/// Links a component to start from its own state, or from a `captured` one.
pub(crate) fn link(compiled: &Compiled, captured: Option<&Module>) -> Result<Linked, Problem> {
    let imports = Interfaces::of(compiled)?.imports;
    let component = (compiled.linker(captured))
        .and_then(|linker| linker.instantiate_pre(&compiled.component))
        .map_err(|error| unmet_import(&imports, &format!("{error:#}")))?;
    let guest = GuestIndices::new(&component).map_err(|error| {
        let detail = excerpt(&format!("{error:#}"), 400);
        Problem::new(format!(
            "lacks an export that {PACKAGE}@{OFFERED} requires ({detail})"
        ))
        .fix(REBUILD)
    })?;
    Ok(Linked {
        component,
        guest: guest.into(),
    })
}

/// The function `set-up.run`, which a plugin need not have.
pub(crate) fn set_up(compiled: &Compiled) -> Option<ComponentExportIndex> {
    let interface = format!("{PACKAGE}/set-up@{OFFERED}");
    let interface = compiled
        .component
        .get_export_index(None, interface.as_str())?;
    compiled.component.get_export_index(Some(&interface), "run")
}

fn contract_version(interface: &str) -> Option<&str> {
    let interface = interface.strip_prefix(PACKAGE)?.strip_prefix('/')?;
    Some(interface.split_once('@').map_or("", |(_, version)| version))
}

fn check_version(needed: &str) -> Result<(), Problem> {
    let fix = match (Version::parse(needed), Version::parse(OFFERED)) {
        (Ok(needed), Ok(offered))
            if (needed.major, needed.minor) > (offered.major, offered.minor) =>
        {
            "upgrade warpline, or rebuild the plugin with this warpline's SDK"
        }
        (Ok(needed), Ok(offered)) if needed.major == offered.major && needed.pre.is_empty() => {
            return Ok(());
        }
        _ => "upgrade the plugin: rebuild it with this warpline's SDK",
    };
    let needed = excerpt(needed, 40);
    Err(Problem::new(format!(
        "needs {PACKAGE}@{needed}, and this warpline offers 1.x up to {OFFERED}"
    ))
    .fix(fix))
}

fn unmet_import(imports: &[String], error: &str) -> Problem {
    let unmet = imports
        .iter()
        .find(|name| error.contains(&format!("`{name}`")));
    let name = excerpt(unmet.map_or("something", |name| name), 120);
    let detail = excerpt(
        error.split_once("linker: ").map_or(error, |(_, rest)| rest),
        300,
    );
    let (needs, fix) = if name.starts_with(PACKAGE) {
        (
            format!("another form of `{name}` ({detail})"),
            "upgrade warpline, or rebuild the plugin with this warpline's SDK",
        )
    } else if name.starts_with("wasi:http/") {
        (
            format!("`{name}`"),
            "make requests through the SDK instead; with jco, pass `--disable http fetch-event`",
        )
    } else {
        (
            format!("`{name}` ({detail})"),
            "rebuild the plugin without that import, or upgrade warpline if a later one offers it",
        )
    };
    Problem::new(format!(
        "needs {needs}, and this warpline offers {PACKAGE}@{OFFERED} and WASI 0.2 without HTTP"
    ))
    .fix(fix)
}
