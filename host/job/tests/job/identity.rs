use std::sync::Arc;

use serde_json::{Value, json};
use warpline_core::{ColumnSpec, ColumnType, Generator, JobContext, Problem};
use warpline_job::{Job, Plan};

use crate::{ask, expression, no_plugin, pick, plan, with, writer};

fn chain(prompt: &str, parameters: Value) -> Plan {
    let columns = [
        pick("n", json!([1, 2])),
        ask("a", prompt),
        expression("b", "{{ a }}"),
    ];
    plan(json!({"model_configs": [writer(parameters)], "columns": columns})).unwrap()
}

#[test]
fn the_hash_ignores_pace_and_follows_everything_else() {
    let hash = |parameters| chain("{{ n }}", parameters).config_hash;
    assert_eq!(
        hash(json!({})),
        hash(json!({"max_parallel_requests": 99, "timeout": 5, "requests_per_minute": 7}))
    );
    assert_ne!(hash(json!({})), hash(json!({"temperature": 0.5})));
    let keeping = |drop: bool| {
        let columns = [
            with(expression("a", "x"), json!({"drop": drop})),
            expression("b", "y"),
        ];
        plan(json!({"columns": columns})).unwrap().config_hash
    };
    assert_ne!(keeping(true), keeping(false));
}

#[test]
fn an_edit_changes_the_fingerprints_from_its_column_on() {
    let (before, after) = (chain("{{ n }}", json!({})), chain("{{ n }}!", json!({})));
    let same: Vec<_> = before
        .nodes
        .iter()
        .zip(&after.nodes)
        .map(|(old, new)| old.fingerprint == new.fingerprint)
        .collect();
    assert_eq!(same, [true, false, false]);
}

/// Stands for a plugin with the given code.
struct Rebuilt(String);

impl ColumnType for Rebuilt {
    fn name(&self) -> &str {
        "rebuilt"
    }

    fn config_schema(&self) -> Value {
        json!({})
    }

    fn fingerprint(&self) -> Option<String> {
        Some(self.0.clone())
    }

    fn build(
        &self,
        column: &ColumnSpec,
        _: &JobContext<'_>,
    ) -> Result<Arc<dyn Generator>, Problem> {
        Ok(plan(json!({"columns": [expression(&column.name, "x")]}))
            .unwrap()
            .nodes
            .remove(0)
            .generator)
    }
}

#[test]
fn the_hash_follows_a_plugins_code_and_not_its_path() {
    let hash = |path: &str, code: &str| {
        let job = json!({"plugins": [{"path": path}], "columns": [{"name": "a", "column_type": "rebuilt"}]});
        let job = Job::from_values(job, json!([]), Value::Null).unwrap();
        job.plan(&[], &|_, _| Ok(Arc::new(Rebuilt(code.into()))))
            .unwrap()
            .config_hash
    };
    assert_eq!(hash("a.wasm", "one"), hash("b.wasm", "one"));
    assert_ne!(hash("a.wasm", "one"), hash("a.wasm", "two"));
}

#[test]
fn the_stored_job_holds_no_secret_and_runs_again() {
    let check = json!({
        "name": "ok", "column_type": "validation", "target_columns": ["a"], "validator_type": "remote",
        "validator_params": {"endpoint_url": "http://me:hunter2@127.0.0.1:1/check?key=hunter2"},
    });
    let model = writer(json!({"extra_body": {"api_key": "hunter2", "top_k": 4}}));
    let first =
        plan(json!({"model_configs": [model], "columns": [ask("a", "Hi"), check]})).unwrap();
    let stored = first.builder_config.to_string();
    assert!(
        !stored.contains("hunter2") && stored.contains("top_k"),
        "{stored}"
    );
    assert_eq!(
        plan(first.builder_config).unwrap().config_hash,
        first.config_hash
    );
}

#[test]
fn a_plugins_own_keys_always_count() {
    let hash = |retries: u32| {
        let column = json!({"name": "a", "column_type": "rebuilt", "max_retries": retries});
        let job = Job::from_values(json!({"columns": [column]}), json!([]), Value::Null).unwrap();
        job.plan(&[Arc::new(Rebuilt("one".into()))], &no_plugin)
            .unwrap()
            .config_hash
    };
    assert_ne!(hash(1), hash(2));
}
