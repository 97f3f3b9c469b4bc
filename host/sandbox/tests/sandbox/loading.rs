use std::path::Path;

use serde_json::{Value, json};
use warpline_config::RunConfig;
use warpline_core::{ColumnSpec, ColumnType, JobContext, Problem, SchedulingMetadata};

use crate::support::{column, load, probe, sandbox};
use crate::wat_guest::{Guest, load_bytes};

#[track_caller]
fn assert_refused<T>(result: Result<T, Problem>, words: &[&str]) {
    let text = result.err().expect("a refusal").to_string();
    assert!(words.iter().all(|words| text.contains(words)), "{text}");
}

#[test]
fn a_plugin_tells_what_it_is() {
    let plugin = load(&sandbox(), "probe", json!({})).unwrap();
    assert_eq!(plugin.name(), "probe");
    assert_eq!(plugin.summary(), Some("Does what each row says."));
    assert_eq!(plugin.contract_version(), warpline_wit::VERSION);
    assert!(
        plugin
            .imports()
            .iter()
            .any(|name| name.starts_with("wasi:clocks/"))
    );
    assert_eq!(
        plugin.config_schema()["properties"]["batch"]["type"],
        "boolean"
    );
}

#[test]
fn a_pin_admits_only_its_file() {
    let pinned = |pin: String| load(&sandbox(), "probe", json!({"sha256": pin}));
    let actual = load(&sandbox(), "probe", json!({}))
        .unwrap()
        .sha256()
        .to_string();
    assert!(pinned(actual.to_uppercase()).is_ok());
    assert_refused(pinned("0".repeat(64)), &["sha256: ", &actual]);
}

#[test]
fn a_wrong_entry_is_refused_with_its_place() {
    for (entry, words) in [
        (
            json!({"limits": {"memory": 1}}),
            "did you mean `memory_mb`?",
        ),
        (
            json!({"limits": {"cpu_seconds": 1e300}}),
            "limits.cpu_seconds: ",
        ),
        (
            json!({"limits": {"wall_seconds": -1}}),
            "limits.wall_seconds: ",
        ),
        (
            json!({"limits": {"stack_kb": u32::MAX}}),
            "limits.stack_kb: ",
        ),
        (
            json!({"grants": {"folders": {"a": "absent"}}}),
            "grants.folders.a: cannot open",
        ),
        (
            json!({"grants": {"env": ["WARPLINE_UNSET"]}}),
            "grants.env[0]: cannot grant",
        ),
        (
            json!({"grants": {"hosts": ["http://a.test"]}}),
            "grants.hosts[0]: ",
        ),
    ] {
        assert_refused(load(&sandbox(), "probe", entry), &[words]);
    }
    assert_refused(
        load(&sandbox(), "absent", json!({})),
        &["`absent.wasm` cannot be read"],
    );
}

#[test]
fn a_file_that_is_no_plugin_is_named_for_what_it_is() {
    let from_text = |text| load_bytes(&wat::parse_str(text).unwrap());
    assert_refused(
        load_bytes(b"print('hi')"),
        &["`guest.wasm` is not WebAssembly"],
    );
    assert_refused(load_bytes(b"\0asm\x0d\0\x01\0\x07"), &["does not compile"]);
    assert_refused(from_text("(module)"), &["not a component"]);
    assert_refused(from_text("(component)"), &["is no warpline plugin"]);
}

#[test]
fn a_mismatch_says_what_is_needed_what_is_offered_and_what_to_upgrade() {
    for (version, fix) in [
        ("1.9.0", "upgrade warpline"),
        ("2.0.0", "upgrade warpline"),
        ("0.9.0", "upgrade the plugin"),
    ] {
        let needs = format!("`guest.wasm` needs warpline:generator@{version}");
        let guest = Guest {
            version,
            ..Guest::default()
        };
        assert_refused(guest.load(), &[&needs, warpline_wit::VERSION, fix]);
    }
    let importing = |name: &str| {
        let text = format!(
            r#"(component
                (import "{name}" (instance (export "later" (func))))
                (instance $empty)
                (export "warpline:generator/generator@1.0.0" (instance $empty)))"#
        );
        load_bytes(&wat::parse_str(text).unwrap())
    };
    let offers = "offers warpline:generator@1.";
    assert_refused(
        importing("acme:gpu/kernels@1.0.0"),
        &["needs `acme:gpu/kernels@1.0.0`", offers],
    );
    assert_refused(
        importing("wasi:http/types@0.2.0"),
        &["through the SDK", offers],
    );
    assert_refused(
        importing("warpline:generator/rows@1.0.0"),
        &["`later`", "upgrade warpline"],
    );
}

#[test]
fn a_wrong_configuration_is_refused_with_its_place() {
    let plugin = load(&sandbox(), "word-count", json!({})).unwrap();
    assert_refused(
        column(&plugin, json!({"sorce": "a"})),
        &["sorce: ", "did you mean `source`?"],
    );
    assert_refused(
        column(&plugin, json!({"source": 1})),
        &["source: ", "string"],
    );
    assert_refused(column(&plugin, json!({})), &["\"source\" is a required"]);
    let reads = column(&plugin, json!({"source": "a"})).unwrap();
    assert_eq!(reads.description().inputs[0].named_at, ["source".into()]);

    let plugin = load(&sandbox(), "probe", json!({})).unwrap();
    let refusal = column(&plugin, json!({"in_describe": {"refuse": "no good"}}));
    assert_refused(refusal, &["plugin `probe` refuses this column: no good"]);
    let spec = ColumnSpec {
        name: "out".into(),
        column_type: "probe".into(),
        config: serde_json::from_value(json!({"aliases": ["writer"]})).unwrap(),
    };
    let job = JobContext {
        earlier_outputs: &[],
        columns: &[],
        models: &[],
        tool_sets: &[],
        run_config: &RunConfig::default(),
        folder: Path::new("."),
        media_folders: &[],
    };
    assert_refused(
        plugin.build(&spec, &job),
        &["aliases[0]: unknown model alias `writer`"],
    );
}

#[test]
fn metadata_may_name_only_declared_aliases_and_an_error_without_a_fallback_has_none() {
    let metadata = |config: Value| probe(json!({}), config).scheduling_metadata();
    assert_eq!(metadata(json!({})), Ok(None));
    let declared = metadata(json!({"aliases": ["a", "b"], "metadata_alias": "b"}));
    let aliases = vec!["b".into()];
    assert_eq!(declared, Ok(Some(SchedulingMetadata::Model { aliases })));
    let undeclared = metadata(json!({"metadata_alias": "b"})).unwrap_err();
    assert_eq!(
        (&*undeclared.code, undeclared.fallback),
        ("undeclared_alias", None)
    );
    let refused = metadata(json!({"in_metadata": {"refuse": "unknown"}})).unwrap_err();
    assert_eq!((&*refused.message, refused.fallback), ("unknown", None));
}

#[test]
fn limits_bind_initialisation_the_description_and_the_metadata() {
    let starting = |start| {
        Guest {
            start,
            ..Guest::default()
        }
        .load()
    };
    assert_refused(
        starting("(loop (br 0))"),
        &["`guest.wasm`", "`cpu_seconds: 0.5` while starting"],
    );
    let huge_table = "(drop (table.grow $table (ref.null func) (i32.const 100000000)))";
    assert_refused(starting(huge_table), &["memory_mb"]);
    let several_epochs = "(loop (br_if 0 (i32.lt_u
        (local.tee $count (i32.add (local.get $count) (i32.const 1))) (i32.const 50000000))))";
    assert!(starting(several_epochs).is_ok());

    let entry = json!({"limits": {"cpu_seconds": 0.3, "memory_mb": 8}});
    let plugin = load(&sandbox(), "probe", entry).unwrap();
    for (mischief, limit) in [("spin", "cpu_seconds"), ("allocate", "memory_mb")] {
        assert_refused(column(&plugin, json!({"in_describe": mischief})), &[limit]);
        let column = column(&plugin, json!({"in_metadata": mischief})).unwrap();
        let error = column.scheduling_metadata().unwrap_err();
        assert!(
            error.message.contains(limit) && error.fallback.is_none(),
            "{error}"
        );
    }
}
