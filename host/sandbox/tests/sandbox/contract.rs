//! The gate on the WIT: whatever was built against a released version must keep working.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use serde_json::{Value, json};
use warpline_core::{Reason, SchedulingMetadata};
use warpline_sandbox::Plugin;
use warpline_wit::CONTRACT;
use wit_parser::{Handle, Resolve, Stability, Type, TypeDefKind, WorldItem};

use crate::conversations::{Scripted, results};
use crate::grants::serve;
use crate::support::{Model, act, assert_fails, batch, column, generate, sandbox};

/// Each version with its WIT, oldest first.
const RELEASED: [(&str, &str); 2] = [
    ("1.0.0", include_str!("../released/1.0.0/generator.wit")),
    ("1.1.0", include_str!("../released/1.1.0/generator.wit")),
];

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

/// One line for each type, function and JSON key of each world, with the version that its mark gives.
fn items(wit: &str) -> BTreeMap<String, String> {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("generator.wit", wit).unwrap();
    let package = &resolve.packages[package];
    let (name, major) = (&package.name, package.name.version.as_ref().unwrap().major);
    let since = |stability: &Stability| match stability {
        Stability::Stable { since, .. } => since.to_string(),
        _ => RELEASED[0].0.into(),
    };
    let mut lines = BTreeMap::from([(
        format!("package {}:{}@{major}", name.namespace, name.name),
        RELEASED[0].0.to_owned(),
    )]);
    for (title, world) in &package.worlds {
        let world = &resolve.worlds[*world];
        // Nothing is older than its world.
        let mut add = |line: String, version: String| {
            lines.insert(
                format!("{title}: {line}"),
                version.max(since(&world.stability)),
            );
        };
        for (side, members) in [("import", &world.imports), ("export", &world.exports)] {
            for (key, member) in members {
                let WorldItem::Interface { id, .. } = member else {
                    add(
                        format!("{side} {}", resolve.name_world_key(key)),
                        since(member.stability(&resolve)),
                    );
                    continue;
                };
                let interface = &resolve.interfaces[*id];
                let owner = interface.name.as_ref().unwrap();
                for (name, id) in &interface.types {
                    let line = format!("type {owner}.{name}: {}", shape(&resolve, &Type::Id(*id)));
                    add(line, since(&resolve.types[*id].stability));
                }
                for (name, function) in &interface.functions {
                    // Names count, since parameters of one type could be swapped without a trace.
                    let parameters = (function.params.iter())
                        .map(|param| format!("{}: {}", param.name, shape(&resolve, &param.ty)));
                    let parameters = Vec::from_iter(parameters);
                    let result = function.result.map(|result| shape(&resolve, &result));
                    let kind = if function.kind.is_async() {
                        "async "
                    } else {
                        ""
                    };
                    add(
                        format!("{side} {kind}{owner}.{name}{parameters:?} -> {result:?}"),
                        since(&function.stability),
                    );
                    for (key, version) in json_keys(function.docs.contents.as_deref()) {
                        add(format!("key {owner}.{name}.{key}"), version);
                    }
                }
            }
        }
    }
    lines
}

/// The keys that a function's comment lists, each with its version. A nested one has its parent's.
fn json_keys(comment: Option<&str>) -> Vec<(String, String)> {
    let mut keys = Vec::new();
    let mut parent = (String::new(), String::new());
    for line in comment.unwrap_or_default().lines() {
        let Some((key, rest)) = line
            .trim()
            .strip_prefix("- `")
            .and_then(|rest| rest.split_once('`'))
        else {
            continue;
        };
        if line.starts_with("  ") {
            keys.push((format!("{}.{key}", parent.0), parent.1.clone()));
            continue;
        }
        let marks = rest.split(':').next().unwrap();
        let version = marks
            .split_once("since ")
            .map_or("1.0", |(_, version)| version.trim_end_matches(')'));
        let need = if marks.contains("optional") {
            ""
        } else {
            " required"
        };
        parent = (key.into(), format!("{version}.0"));
        keys.push((format!("{key}{need}"), parent.1.clone()));
    }
    keys
}

/// What was changed or removed, what every plugin would newly have to give, and what has a wrong mark.
fn faults(wit: &str) -> BTreeSet<String> {
    let (now, mut faults) = (items(wit), BTreeSet::new());
    let version = wit
        .split_once("generator@")
        .unwrap()
        .1
        .split_once(';')
        .unwrap()
        .0;
    let mut first_in = BTreeMap::new();
    for (release, released) in RELEASED {
        let released = items(released);
        let lost = released.keys().filter(|line| !now.contains_key(*line));
        faults.extend(lost.map(|line| format!("changed since {release}: {line}")));
        let has_world = |line: &str| {
            let world = line.split_inclusive(':').next().unwrap();
            released.keys().any(|known| known.starts_with(world))
        };
        for line in now.keys().filter(|line| !released.contains_key(*line)) {
            if has_world(line) && (line.contains(": export ") || line.ends_with(" required")) {
                faults.insert(format!("demanded since {release}: {line}"));
            } else if release == version {
                faults.insert(format!("needs a new minor version: {line}"));
            }
        }
        released
            .into_keys()
            .for_each(|line| _ = first_in.entry(line).or_insert(release));
    }
    for (line, since) in &now {
        let right = first_in.get(line).unwrap_or(&version);
        faults.extend((since != right).then(|| format!("must be marked as since {right}: {line}")));
    }
    faults
}

#[test]
fn the_contract_breaks_nothing_that_was_released() {
    assert_eq!(faults(CONTRACT), BTreeSet::new());
    assert!(CONTRACT.contains(&format!(
        "package warpline:generator@{};",
        warpline_wit::VERSION
    )));
}

#[test]
fn the_gate_tells_additions_from_breaks() {
    let next = RELEASED[1].1.replace("generator@1.1.0", "generator@1.2.0");
    let faults_of = |old: &str, new: &str| {
        assert!(next.contains(old), "{old}");
        Vec::from_iter(faults(&next.replacen(old, new, 1))).join("\n")
    };
    let method = "resource row { @since(version = 1.2.0) draw: func() -> u32;";
    for (old, new) in [
        ("resource row {", method),
        (
            "world plugin {",
            "@since(version = 1.2.0) interface more { @since(version = 1.2.0) f: func(); } world plugin { @since(version = 1.2.0) import more;",
        ),
        (
            "- `summary`",
            "- `author` (optional, since 1.2): who.\n    /// - `summary`",
        ),
    ] {
        assert_eq!(faults_of(old, new), "");
    }
    for (old, new, fault) in [
        (
            "retryable: bool,",
            "retryable: bool, extra: option<u8>,",
            "changed",
        ),
        ("debug, info", "trace, debug, info", "changed"),
        ("number: func() -> u64", "number: func() -> u32", "changed"),
        (
            "send: func(row: borrow<row>)",
            "send: func(row: row)",
            "changed",
        ),
        ("number: func()", "number: async func()", "changed"),
        (
            "(method: string, url: string)",
            "(url: string, method: string)",
            "changed",
        ),
        ("- `model_aliases`", "- `models`", "changed"),
        ("- `parameters`", "- `schema`", "changed since 1.1.0"),
        ("- `inputs` (optional)", "- `inputs`", "demanded"),
        ("import http;", "", "changed"),
        ("generator@1.2.0", "generator@2.0.0", "changed"),
        (
            "describe: func()",
            "describe: func() -> string; @since(version = 1.2.0) close: func()",
            "demanded",
        ),
        (
            "resource row {",
            "resource row { draw: func() -> u32;",
            "since 1.2.0",
        ),
        (
            "resource row {",
            "resource row { @since(version = 1.1.0) draw: func() -> u32;",
            "since 1.2.0",
        ),
        (
            "- `summary`",
            "- `author` (optional): who.\n    /// - `summary`",
            "since 1.2.0",
        ),
    ] {
        assert!(faults_of(old, new).contains(fault), "{new}");
    }
    let unreleased = RELEASED[1]
        .1
        .replacen("resource row {", &method.replace("1.2.0", "1.1.0"), 1);
    assert!(
        faults(&unreleased)
            .iter()
            .any(|fault| fault.contains("new minor version"))
    );
}

fn released(version: &str, entry: Value) -> Arc<Plugin> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let plugin = sandbox().load(&entry, &folder.join(version)).unwrap();
    assert_eq!(plugin.contract_version(), version);
    plugin
}

#[tokio::test]
async fn a_component_built_against_1_1_uses_every_interface() {
    let (host, _) = serve(Router::new()).await;
    let grants = json!({"folders": {"here": "."}, "env": ["CARGO_PKG_NAME"], "hosts": [host]});
    let plugin = released("1.1.0", json!({"path": "probe.wasm", "grants": grants}));
    let interfaces = RELEASED[1]
        .1
        .lines()
        .filter_map(|line| line.strip_prefix("interface "));
    for name in
        interfaces.map(|rest| format!("warpline:generator/{}@1.1.0", rest.trim_end_matches(" {")))
    {
        assert!(
            [plugin.imports(), plugin.exports()]
                .concat()
                .contains(&name),
            "{name}"
        );
    }
    assert_eq!(plugin.version(), Some("2.5.0"));

    let config =
        json!({"aliases": ["chat"], "metadata_alias": "chat", "words": "/here/generator.wit"});
    let probe = column(&plugin, config).unwrap();
    assert!(matches!(
        probe.scheduling_metadata(),
        Ok(Some(SchedulingMetadata::Model { .. }))
    ));
    let acts = json!([
        {"embed": ["chat", ["ab"]]},
        {"http": ["POST", format!("http://{host}/echo")]},
        {"variable": "CARGO_PKG_NAME"},
        "words",
        {"panic": "on purpose"},
    ]);
    let done = act(&probe, acts).await;
    let words = Vec::from_iter(RELEASED[1].1.lines());
    let expected = [
        json!([[2.0]]),
        json!([200, "ping \"yes\""]),
        json!("warpline-sandbox"),
        json!(words),
    ];
    assert_eq!(done[..4], expected.map(Ok));
    assert_fails(&done[4], Reason::PluginCrash, "on purpose");

    let acts = json!([{"converse": ["Go.", 5]}, {"media": [b"GIF8", "SUQz", []]}]);
    let traces = generate(
        &probe,
        batch(
            "act",
            acts,
            Scripted::calling(&[&[("double", r#"{"n": 4}"#)]]),
        ),
    )
    .await;
    assert_eq!(results(traces[0].as_ref().unwrap()), ["8"]);
    assert_eq!(
        traces[1].as_ref().unwrap()[0]["content"][1]["type"],
        "input_audio"
    );
}

#[tokio::test]
async fn a_component_built_against_1_0_runs() {
    let plugin = released("1.0.0", json!({"path": "translate.wasm"}));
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
