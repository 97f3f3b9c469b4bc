//! The gate on the WIT: whatever was built against a released version must keep working.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use warpline_core::SchedulingMetadata;
use warpline_wit::CONTRACT;
use wit_parser::{Handle, Resolve, Type, TypeDefKind, WorldItem};

use crate::support::{Model, batch, column, generate, sandbox};

const RELEASED: &str = include_str!("../released/1.0.0/generator.wit");

/// A type by its structure, as components are matched.
fn shape(resolve: &Resolve, of: &Type) -> String {
    let Type::Id(id) = of else {
        return format!("{of:?}");
    };
    let inner = |of: &Type| shape(resolve, of);
    let optional = |of: &Option<Type>| of.as_ref().map(inner).unwrap_or_default();
    let list = |parts: Vec<String>| parts.join(", ");
    let definition = &resolve.types[*id];
    let parts = match &definition.kind {
        TypeDefKind::Type(alias) => return inner(alias),
        TypeDefKind::Resource => definition.name.clone().unwrap(),
        TypeDefKind::Handle(Handle::Own(id) | Handle::Borrow(id)) => inner(&Type::Id(*id)),
        TypeDefKind::Option(item) | TypeDefKind::List(item) => inner(item),
        TypeDefKind::Result(result) => list(vec![optional(&result.ok), optional(&result.err)]),
        TypeDefKind::Tuple(tuple) => list(tuple.types.iter().map(inner).collect()),
        TypeDefKind::Enum(cases) => {
            list(cases.cases.iter().map(|case| case.name.clone()).collect())
        }
        TypeDefKind::Record(record) => {
            let fields = record.fields.iter();
            list(
                fields
                    .map(|field| format!("{}: {}", field.name, inner(&field.ty)))
                    .collect(),
            )
        }
        TypeDefKind::Variant(variant) => {
            let cases = variant.cases.iter();
            list(
                cases
                    .map(|case| format!("{}({})", case.name, optional(&case.ty)))
                    .collect(),
            )
        }
        other => format!("{other:?}"),
    };
    format!("{}<{parts}>", definition.kind.as_str())
}

/// One line for each type and function of the world `plugin`.
fn items(wit: &str) -> BTreeSet<String> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("generator.wit", wit).unwrap();
    let world = &resolve.worlds[resolve.select_world(&[package], Some("plugin")).unwrap()];
    let name = &resolve.packages[package].name;
    let major = name.version.as_ref().unwrap().major;
    let mut lines = BTreeSet::from([format!("package {}:{}@{major}", name.namespace, name.name)]);
    for (side, members) in [("import", &world.imports), ("export", &world.exports)] {
        for (key, member) in members {
            let WorldItem::Interface { id, .. } = member else {
                lines.insert(format!("{side} {}", resolve.name_world_key(key)));
                continue;
            };
            let interface = &resolve.interfaces[*id];
            let owner = interface.name.as_ref().unwrap();
            for (name, id) in &interface.types {
                lines.insert(format!(
                    "type {owner}.{name}: {}",
                    shape(&resolve, &Type::Id(*id))
                ));
            }
            for (name, function) in &interface.functions {
                let parameters = function
                    .params
                    .iter()
                    .map(|param| shape(&resolve, &param.ty));
                let parameters: Vec<String> = parameters.collect();
                let result = function.result.map(|result| shape(&resolve, &result));
                lines.insert(format!("{side} {owner}.{name}{parameters:?} -> {result:?}"));
            }
        }
    }
    lines
}

/// What was changed or removed, and what every plugin would newly have to export.
fn breaks(wit: &str) -> Vec<String> {
    let (released, now) = (items(RELEASED), items(wit));
    let demanded = now
        .difference(&released)
        .filter(|line| line.starts_with("export"));
    released.difference(&now).chain(demanded).cloned().collect()
}

#[test]
fn the_contract_breaks_nothing_that_was_released() {
    assert_eq!(breaks(CONTRACT), [""; 0]);
    assert!(CONTRACT.contains(&format!(
        "package warpline:generator@{};",
        warpline_wit::VERSION
    )));
    let has_grown = items(CONTRACT) != items(RELEASED);
    assert!(
        !has_grown || warpline_wit::VERSION != "1.0.0",
        "an addition needs a new minor version"
    );
}

#[test]
fn the_gate_tells_additions_from_breaks() {
    let breaks_by = |old: &str, new: &str| !breaks(&RELEASED.replacen(old, new, 1)).is_empty();
    assert!(!breaks_by(
        "resource row {",
        "resource row { draw: func() -> u32;"
    ));
    assert!(!breaks_by(
        "world plugin {",
        "interface more { f: func(); } world plugin { import more;"
    ));
    assert!(breaks_by(
        "retryable: bool,",
        "retryable: bool, extra: option<u8>,"
    ));
    assert!(breaks_by("debug, info", "trace, debug, info"));
    assert!(breaks_by("number: func() -> u64", "number: func() -> u32"));
    assert!(breaks_by(
        "send: func(row: borrow<row>)",
        "send: func(row: row)"
    ));
    assert!(breaks_by("import http;", ""));
    assert!(breaks_by(
        "describe: func()",
        "close: func(); describe: func()"
    ));
    assert!(breaks_by("@1.0.0", "@2.0.0"));
}

#[tokio::test]
async fn a_component_built_against_the_released_contract_runs() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/1.0.0");
    let plugin = sandbox()
        .load(&json!({"path": "translate.wasm"}), &folder)
        .unwrap();
    let config = json!({"source": "en", "languages": ["Dutch", "French"], "model_alias": "a"});
    let translate = column(&plugin, config).unwrap();
    let aliases = vec!["a".into()];
    assert_eq!(
        translate.scheduling_metadata(),
        Ok(Some(SchedulingMetadata::Model { aliases }))
    );
    let results = generate(&translate, batch("en", json!(["meet"]), Model::new(2))).await;
    assert_eq!(results, [Ok(json!({"Dutch": "meet", "French": "meet"}))]);
}
