use serde_json::{Value, json};
use warpline_catalog::Job;

use crate::{ask, expression, no_plugin, pick, plan, with, writer};

#[track_caller]
fn assert_refused(job: Value, words: &[&str]) {
    let error = plan(job).unwrap_err().to_string();
    for words in words {
        assert!(error.contains(words), "{words:?} is not in: {error}");
    }
}

fn job_of(columns: &[Value]) -> Value {
    json!({"model_configs": [writer(json!({}))], "columns": columns})
}

#[test]
fn a_cycle_is_spelt_out() {
    let columns = [
        expression("late", "{{ a }}"),
        expression("a", "{{ b }}"),
        expression("b", "{{ a }}"),
    ];
    assert_refused(
        job_of(&columns),
        &["column `a`, expr", "`a` reads `b` reads `a`"],
    );
    assert_refused(job_of(&[expression("a", "{{ a }}")]), &["`a` reads `a`"]);
}

#[test]
fn independent_faults_come_together_and_cause_no_others() {
    let columns = [
        with(ask("a", "Hi"), json!({"model_alias": "writter"})),
        expression("b", "{{ a }} {{ a__trace }}"),
        expression("c", "{{ nothing }}"),
        with(ask("d", "Hi"), json!({"column_type": "llm_text"})),
    ];
    let error = plan(job_of(&columns)).unwrap_err().to_string();
    assert_eq!(
        error
            .lines()
            .filter(|line| line.starts_with("job: "))
            .count(),
        3,
        "{error}"
    );
    assert_refused(
        job_of(&columns),
        &[
            "did you mean `writer`?",
            "unknown column `nothing`",
            "did you mean `llm-text`?",
        ],
    );
}

#[test]
fn a_name_is_written_by_one_column() {
    let traced = with(ask("a", "Hi"), json!({"with_trace": "all_messages"}));
    assert_refused(
        job_of(&[traced, expression("a__trace", "x")]),
        &["the column `a` writes `a__trace` too"],
    );
    let seed = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../../tests/jobs/phrases.csv"
    );
    let seeded = json!({"seed_config": {"source": {"seed_type": "local", "path": seed}}});
    assert_refused(
        with(job_of(&[expression("phrase", "x")]), seeded),
        &["the seed has a column `phrase` too"],
    );
}

#[test]
fn a_missing_side_column_names_the_key_that_adds_it() {
    assert_refused(
        job_of(&[ask("a", "Hi"), expression("b", "{{ a__trace }}")]),
        &["give `a` the key `with_trace"],
    );
}

#[test]
fn misspelt_common_keys_get_their_suggestion() {
    assert_refused(
        job_of(&[with(expression("a", "x"), json!({"dorp": true}))]),
        &["did you mean `drop`?"],
    );
    assert_refused(
        job_of(&[json!({"name": "a", "column-type": "expression"})]),
        &["did you mean `column_type`?"],
    );
}

#[test]
fn model_parameters_are_checked() {
    let cases = [
        (
            json!({"temperature": 2.5}),
            "temperature: 2.5 is out of range",
        ),
        (
            json!({"top_p": {"params": {"low": 0.5, "high": 1.5}}}),
            "top_p: 1.5 is out of range",
        ),
        (
            json!({"top_p": {"params": {"values": [0.5], "weights": [0]}}}),
            "`weights`",
        ),
        (
            json!({"dimensions": 8, "max_tokens": 5}),
            "max_tokens: it applies to chat-completion",
        ),
        (json!({"max_parallel_requests": 0}), "max_parallel_requests"),
    ];
    for (parameters, words) in cases {
        assert_refused(
            json!({"model_configs": [writer(parameters)], "columns": [ask("a", "Hi")]}),
            &["model `writer`", words],
        );
    }
    let elsewhere = with(writer(json!({})), json!({"provider": "mocc"}));
    assert_refused(
        json!({"model_configs": [elsewhere], "columns": [ask("a", "Hi")]}),
        &["did you mean `mock`?"],
    );
}

#[test]
fn skip_is_checked_against_its_column() {
    let source = pick("n", json!([1, 2]));
    let skip = |when: &str, value: Value| json!({"skip": {"when": when, "value": value}});
    let integer = with(expression("a", "{{ n }}"), json!({"dtype": "int"}));
    assert_refused(
        job_of(&[
            source.clone(),
            with(integer.clone(), skip("{{ n }}", json!("none"))),
        ]),
        &["skip.value"],
    );
    assert_refused(
        job_of(&[
            source.clone(),
            with(integer.clone(), skip("n > 1", Value::Null)),
        ]),
        &["skip.when"],
    );
    assert_refused(
        job_of(&[source.clone(), with(integer, skip("{{ m }}", Value::Null))]),
        &["skip.when: unknown column `m`"],
    );
    assert_refused(
        job_of(&[with(source, skip("{{ n }}", Value::Null))]),
        &["a sampler cannot be skipped"],
    );
}

#[test]
fn processors_are_checked() {
    let processing = |processor: Value| {
        with(
            job_of(&[expression("a", "x")]),
            json!({"processors": [processor]}),
        )
    };
    let dropping = |name: &str| json!({"name": "tidy", "processor_type": "drop_columns", "column_names": [name]});
    let shaping = |name: &str| json!({"name": name, "processor_type": "schema_transform", "template": {"x": ["{{ b }}"]}});
    assert_refused(
        processing(dropping("b")),
        &["processor `tidy`, column_names[0]: unknown column `b`"],
    );
    assert_refused(
        processing(dropping("*")),
        &["every generated column is dropped"],
    );
    assert_refused(
        processing(shaping("chat")),
        &["processor `chat`, template.x[0]: unknown column `b`"],
    );
    assert_refused(processing(shaping("../up")), &["cannot name the folder"]);
    assert_eq!(
        plan(processing(dropping("tmp_*"))).unwrap().warnings,
        ["processor `tidy`: `tmp_*` matches no column"]
    );
}

#[test]
fn what_is_not_supported_is_named() {
    let custom = json!({"name": "a", "column_type": "custom", "generator_function": "f"});
    assert_refused(job_of(&[custom]), &["warpline plugin new"]);
}

#[test]
fn a_profiler_needs_a_chat_model_and_a_judge() {
    let profiled = |profiler| {
        with(
            job_of(&[expression("a", "x")]),
            json!({"profilers": [profiler]}),
        )
    };
    let warnings = plan(profiled(json!({"model_alias": "writer"})))
        .unwrap()
        .warnings;
    assert!(warnings[0].contains("keeps no `llm-judge` column"));
    assert_refused(
        profiled(json!({"model_alias": "writter"})),
        &["profilers[0].model_alias", "`writer`"],
    );
    assert_refused(
        profiled(json!({"model_alias": "writer", "summary_score_sample_size": 0})),
        &["profilers[0].summary_score_sample_size"],
    );
    let embedder = json!({"alias": "e", "model": "m", "provider": "mock", "inference_parameters": {"generation_type": "embedding"}});
    assert_refused(
        with(
            profiled(json!({"model_alias": "e"})),
            json!({"model_configs": [embedder]}),
        ),
        &["a profiler needs a chat model"],
    );
}

#[test]
fn a_plugin_that_fails_is_not_blamed_on_its_columns() {
    let job = json!({"plugins": [{"path": "x.wasm"}], "columns": [{"name": "a", "column_type": "redact"}]});
    assert_eq!(
        plan(job).unwrap_err().to_string(),
        "job: plugin `x.wasm`: no such plugin"
    );
}

#[test]
fn text_from_a_file_cannot_drive_the_terminal() {
    let error = plan(job_of(&[with(
        ask("a", "Hi"),
        json!({"model_alias": "\u{1b}[2J"}),
    )]))
    .unwrap_err();
    assert!(!error.to_string().contains('\u{1b}'));
}

#[test]
fn no_plugin_is_granted_the_variable_of_an_api_key() {
    let plugin = json!({"path": "x.wasm", "grants": {"env": ["LANG", "OPENAI_API_KEY"]}});
    let job = json!({"plugins": [plugin], "columns": [expression("a", "x")]});
    let error = Job::from_values(job, Value::Null, Value::Null)
        .unwrap()
        .plan(&[], &no_plugin)
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("grants.env[1]: this variable holds a provider's API key"),
        "{error}"
    );
}
