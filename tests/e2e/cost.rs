//! Prices, what a run says it paid, the cap on that, and the dry run.

use std::time::Duration;

use serde_json::{Value, json};

use crate::batches::provider::{Line, Protocol, Provider};
use crate::batches::{in_both_protocols, scratch_with};
use crate::plugins::copy_plugin;
use crate::resume::{create, id_in, job, llm, metadata, scratch_for};
use crate::support::{Reply, Scratch, Server};

/// A usual reply, of 10 and 5 tokens, costs two cents, or one in a batch.
fn priced() -> Value {
    let mut job = job();
    job["model_configs"][0]["price"] =
        json!({"input": 1000, "output": 2000, "batch_input": 500, "batch_output": 1000});
    job
}

fn dollars(scratch: &Scratch) -> Value {
    metadata(scratch, "dataset")["run"]["cost"]["dollars"].clone()
}

fn sums(paid: f64, journal: f64, caches: f64, batches: f64) -> Value {
    json!({"paid": paid, "saved_by_journal": journal, "saved_by_caches": caches, "saved_by_batches": batches})
}

#[test]
fn a_run_shows_what_each_column_paid_and_what_the_journal_saved() {
    let (server, mut job) = (Server::echo(), priced());
    let scratch = scratch_for(&server, &job);
    scratch
        .run(&create("-n 10"))
        .exits(0)
        .says("This run cost $0.40.");
    job["columns"][2]["prompt"] = "Verify {{ answer }}".into();
    job["model_configs"][0]["price"]["output"] = 4000.into();
    scratch.write("job.json", job.to_string());
    let sentence = "This run cost $0.30. The journal saved $0.30.";
    scratch
        .run(&create("-n 10 -r if_possible"))
        .exits(0)
        .says(sentence);
    assert_eq!(dollars(&scratch), sums(0.3, 0.3, 0.0, 0.0));
    scratch
        .run("explain artifacts/dataset --html")
        .exits(0)
        .says(sentence);
    assert!(
        scratch
            .read("artifacts/dataset/explain.html")
            .contains(sentence)
    );
    let report: Value =
        serde_json::from_str(&scratch.run("explain artifacts/dataset --json").stdout).unwrap();
    let lines = report["cost"]["lines"].as_array().unwrap().iter();
    let lines = lines.map(|it| {
        json!([
            it["column"],
            it["replies"],
            it["reused_answers"],
            it["dollars"]["paid"]
        ])
    });
    assert_eq!(
        Value::from_iter(lines),
        json!([["answer", 0, 10, 0.0], ["check", 10, 0, 0.3]])
    );
    // A price is no edit.
    job["model_configs"][0]["price"] = Value::Null;
    scratch.write("job.json", job.to_string());
    scratch.run(&create("-n 10 -r always")).exits(0);
    assert_eq!(server.requests().len(), 30);
}

#[test]
fn cached_input_and_cache_writes_have_prices_of_their_own_in_both_forms() {
    let openai = json!({"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 200}});
    let anthropic = json!({"input_tokens": 200, "output_tokens": 0, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 200});
    for usage in [openai, anthropic] {
        let choice = json!({"message": {"content": "Yes."}, "finish_reason": "stop"});
        let server =
            Server::start(move |_| Reply::json(200, json!({"choices": [choice], "usage": usage})));
        let mut job = priced();
        let scratch = scratch_for(&server, &job);
        scratch
            .run(&create("-n 1 -d unset"))
            .exits(0)
            .says("cost $2.00. The price of `writer` lacks `cache_write` and `cached_input`");
        job["model_configs"][0]["price"] =
            json!({"input": 1000, "output": 0, "cached_input": 100, "cache_write": 1250});
        scratch.write("job.json", job.to_string());
        scratch
            .run(&create("-n 1"))
            .exits(0)
            .says("Prompt caches saved $0.98.");
        assert_eq!(dollars(&scratch), sums(1.02, 0.0, 0.98, 0.0));
    }
}

#[test]
fn batches_save_what_their_prices_say_and_later_passes_count_nothing_again() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), priced());
    let scratch = scratch_with(&provider, &job);
    scratch
        .run(&create("-n 5 --batch"))
        .exits(0)
        .says("Batches saved $0.10.");
    assert_eq!(dollars(&scratch), sums(0.1, 0.0, 0.0, 0.1));
    job["model_configs"][0]["price"] = json!({"input": 1000, "output": 2000});
    scratch.write("job.json", job.to_string());
    scratch
        .run(&create("-n 7 --batch -r always"))
        .exits(0)
        .says("lacks `batch_input` and `batch_output`");
    assert_eq!(dollars(&scratch), sums(0.08, 0.2, 0.0, 0.0));
}

#[test]
fn an_unknown_price_is_shown_as_unknown_and_refuses_a_cap() {
    let (server, mut job) = (Server::echo(), priced());
    let other =
        json!({"alias": "other", "model": "o", "provider": "local", "skip_health_check": true});
    job["model_configs"] = json!([job["model_configs"][0], other]);
    job["columns"][2]["model_alias"] = "other".into();
    let scratch = scratch_for(&server, &job);
    scratch
        .run(&create("--max-cost 5"))
        .exits(1)
        .says("the model `other` has no price");
    assert!(server.requests().is_empty() && !scratch.path("artifacts").exists());
    scratch
        .run(&create("--dry-run"))
        .exits(0)
        .says("more than about $")
        .says("`other` is unknown");
    scratch
        .run(&create(""))
        .exits(0)
        .says("cost at least $0.20. The price of `other` is unknown");
    assert_eq!(dollars(&scratch), Value::Null);
}

#[test]
fn a_price_or_a_cap_that_cannot_be_meant_is_refused() {
    let (server, mut job) = (Server::echo(), job());
    let scratch = scratch_for(&server, &job);
    for (price, cause) in [
        (
            json!({"input": 2.5e-6, "output": 1e-5}),
            "give that of a million, 2.5",
        ),
        (json!({"input": 2.5}), "it has no `output`"),
        (json!({"input": -1, "output": 1}), "-1 is not a price"),
        (json!({"input": 1, "outptu": 1}), "did you mean `output`"),
    ] {
        job["model_configs"][0]["price"] = price;
        scratch.write("job.json", job.to_string());
        scratch.run("validate job.json").exits(1).says(cause);
    }
    for cap in ["0", "2,50", "nan", "five"] {
        scratch
            .run(&create(&format!("--max-cost {cap}")))
            .exits(2)
            .says("such as 5 or 2.50");
    }
}

#[test]
fn a_table_gives_the_price_of_the_seller_that_the_provider_is() {
    let entry = |seller, input: f64| json!({"litellm_provider": seller, "input_cost_per_token": input, "output_cost_per_token": 2.0 * input});
    let mut table = json!({"sample_spec": {"max_tokens": "a note"}, "m": entry("openai", 1e-3), "together_ai/m": entry("together_ai", 3e-3), "groq/x": entry("groq", 1.0)});
    let (server, mut job) = (Server::echo(), job());
    let scratch = scratch_for(&server, &job);
    let mut cost_at = |provider: &str, table: &Value| {
        scratch.write("table.json", format!("\u{feff}{table}"));
        scratch.write(
            "home/model_providers.yaml",
            json!({"providers": [{"name": provider, "endpoint": server.endpoint()}]}).to_string(),
        );
        job["model_configs"][0]["provider"] = provider.into();
        scratch.write("job.json", job.to_string());
        scratch
            .run(&create("-n 1 --prices table.json -r if_possible"))
            .exits(0);
        dollars(&scratch)["paid"].as_f64()
    };
    let costs = ["gateway", "openai", "Together", "groq"].map(|provider| cost_at(provider, &table));
    assert_eq!(costs, [Some(0.04), Some(0.04), Some(0.12), None]);
    table["m"]["input_cost_per_token_above_0k_tokens"] = 2e-3.into();
    table["m"]["output_cost_per_token_above_0k_tokens"] = 2e-3.into();
    assert_eq!(cost_at("long", &table), Some(0.06));
    scratch.write("table.json", r#"{"m": {"input": 1}}"#);
    scratch
        .run("validate job.json --prices table.json")
        .exits(1)
        .says("table.json")
        .says("input_cost_per_token");
}

#[test]
fn the_cap_counts_what_is_in_flight() {
    let server = Server::start(|_| Reply::text("Yes.").after(Duration::from_millis(20)));
    let mut job = priced();
    job["model_configs"][0]["inference_parameters"]["max_parallel_requests"] = 64.into();
    let scratch = scratch_for(&server, &job);
    scratch
        .run(&create("-n 100 --max-cost $1"))
        .exits(4)
        .says("the budget of $1.00 (`--max-cost`) is spent");
    assert!(
        (49..=50).contains(&server.requests().len()),
        "{}",
        server.requests().len()
    );
    scratch
        .run(&create("-n 100 --max-cost 1,000.50 -r always"))
        .exits(0);
    assert_eq!(server.requests().len(), 200);
}

#[test]
fn the_caps_count_what_is_submitted() {
    in_both_protocols(|protocol| {
        let provider = Provider::start(protocol);
        let scratch = scratch_with(&provider, &priced());
        scratch
            .run(&create("-n 20 --batch --max-cost 0.3"))
            .exits(4);
        let [paid, _] = provider.account().bills();
        assert!((28..=30).contains(&paid), "{paid}");
        assert!(metadata(&scratch, "dataset")["actual_num_records"].as_u64() > Some(0));
        scratch
            .run(&create("-n 20 --batch --max-requests 3 -r always"))
            .exits(4);
        assert_eq!(provider.account().bills(), [paid + 3, 0]);
        scratch
            .run(&create("-n 20 --batch --max-tokens 1000000 -r always"))
            .exits(0);
        assert_eq!(provider.account().bills(), [40, 0]);
    });
}

#[test]
fn a_preview_projects_the_cost_by_both_routes() {
    let server = Server::echo();
    let preview = scratch_for(&server, &priced()).run("preview job.json -n 2 --project 1000");
    preview
        .exits(0)
        .says("about $40.00, or $20.00 at the batch prices. This preview cost $0.08.");
}

/// Runs a dry run, and checks that it sent and changed nothing. Gives its last line.
#[track_caller]
fn dry_run(scratch: &Scratch, server: &Server, arguments: &str) -> String {
    let before = (scratch.contents(""), server.requests().len());
    let finished = scratch
        .run(&create(&format!("{arguments} --dry-run")))
        .exits(0);
    assert!(before == (scratch.contents(""), server.requests().len()));
    assert!(!finished.stderr.contains("/.tmp"), "{}", finished.stderr);
    finished.stdout.lines().last().unwrap().into()
}

#[test]
fn a_dry_run_says_what_each_kind_of_resume_would_pay() {
    let (server, mut job) = (Server::echo(), priced());
    job["columns"] = json!([
        llm("answer", "Ask {{ id }}"),
        llm("check", "Check {{ answer }}")
    ]);
    job["model_configs"][0]["skip_health_check"] = false.into();
    let scratch = scratch_for(&server, &job);
    let says = |arguments| dry_run(&scratch, &server, arguments);
    assert!(says("-n 20").starts_with("This command reuses 0 answers; about 40 requests, about $"));
    scratch.run(&create("-n 20")).exits(0);
    assert_eq!(
        says("-n 20 -r always"),
        "This command keeps 20 rows and reuses 0 answers; 0 requests, nothing to pay."
    );
    for (arguments, real) in [("-n 30 -r always", 0.4), ("-n 30 -r always --batch", 0.2)] {
        let said = says(arguments);
        let start = "This command keeps 16 rows and reuses 8 answers; about 20 requests, about $";
        let dollars = said.strip_prefix(start).unwrap().trim_end_matches('.');
        assert!(
            (dollars.parse::<f64>().unwrap() / real - 1.0).abs() < 0.1,
            "{said}"
        );
    }
    scratch
        .run(&create("-n 5 -r always --dry-run"))
        .exits(1)
        .says("cannot resume artifacts/dataset:");

    scratch.write(
        "seeds.csv",
        scratch.read("seeds.csv").replace("id\n", "id\n5000\n"),
    );
    assert!(
        says("-n 20 -r if_possible")
            .starts_with("This command reuses 38 answers; about 2 requests")
    );
    job["columns"][1]["prompt"] = "Chuck {{ answer }}".into();
    scratch.write("job.json", job.to_string());
    assert!(
        says("-n 20 -r if_possible")
            .starts_with("This command reuses 19 answers; about 21 requests")
    );
    let before = server.requests().len();
    scratch.run(&create("-n 20 -r if_possible")).exits(0);
    assert_eq!(server.requests().len() - before, 21 + 1);
}

#[test]
fn a_dry_run_follows_the_steps_as_they_went_before() {
    let (server, mut job) = (Server::echo(), priced());
    job["columns"] = json!([llm("answer", "Ask {{ id }}")]);
    job["steps"] = json!([
        {"keep": "{{ answer[-1] in '02468' }}"},
        {"expand": {"times": 3, "as": "try"}},
        {"columns": [llm("variant", "Vary {{ answer }} {{ try }}")]},
    ]);
    let scratch = scratch_for(&server, &job);
    scratch
        .run(&create("-n 10 --dry-run"))
        .says("every row passes step 1")
        .says("about 40 requests");
    scratch.run(&create("-n 10")).exits(0);
    job["columns"][0]["prompt"] = "Say {{ id }}".into();
    scratch.write("job.json", job.to_string());
    assert!(dry_run(&scratch, &server, "-n 10 -r if_possible").contains("about 25 requests"));
}

#[test]
fn a_capped_batch_is_a_sample_of_all_rows_and_each_finished_row_is_written() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), priced());
    job["model_configs"][0]["inference_parameters"]["max_tokens"] = 5.into();
    job["columns"] = json!([llm("answer", "Ask {{ id }}")]);
    let scratch = scratch_with(&provider, &job);
    scratch.run(&create("-n 400 --batch --max-cost 1")).exits(4);
    let account = provider.account();
    let is_late =
        |line: &Line| (100..400).any(|id| line.body.to_string().contains(&format!("Ask {id}\"")));
    assert!(account.batches[0].lines.iter().any(is_late));
    assert!(
        (98..=100).contains(&account.bills()[0]),
        "{:?}",
        account.sizes()
    );
    assert_eq!(
        metadata(&scratch, "dataset")["actual_num_records"],
        account.bills()[0]
    );
}

#[test]
fn with_max_tokens_no_run_of_long_replies_passes_the_cap() {
    let server = Server::start(|request| {
        let tokens = if id_in(request) < 40 { 1 } else { 100 };
        let choice = json!({"message": {"content": "Yes."}, "finish_reason": "stop"});
        let usage = json!({"prompt_tokens": 1, "completion_tokens": tokens});
        Reply::json(200, json!({"choices": [choice], "usage": usage}))
            .after(Duration::from_millis(20))
    });
    let mut job = priced();
    job["model_configs"][0]["inference_parameters"] =
        json!({"max_tokens": 100, "max_parallel_requests": 64});
    job["columns"] = json!([llm("answer", "Ask {{ id }}")]);
    let scratch = scratch_for(&server, &job);
    scratch.run(&create("-n 200 --max-cost 2")).exits(4);
    // The last request goes if a usual reply would fit.
    assert!(dollars(&scratch)["paid"].as_f64().unwrap() < 2.0 + 0.201);
}

#[test]
fn a_dry_run_counts_all_that_a_later_prompt_quotes_and_marks_what_a_plugin_may_add() {
    let (server, mut job) = (Server::echo(), job());
    job["model_configs"][0]["price"] = json!({"input": 100, "output": 0});
    job["model_configs"][0]["inference_parameters"]["max_tokens"] = 1.into();
    job["columns"] = json!([
        llm("answer", "Ask {{ id }}"),
        llm("check", "{{ document }} {{ answer }}")
    ]);
    let scratch = scratch_for(&server, &job);
    let long = "word ".repeat(8000);
    scratch.write(
        "seeds.csv",
        format!("id,document,unused\n1,{long},{long}\n"),
    );
    assert!(dry_run(&scratch, &server, "-n 10").contains("about 20 requests, about $10.0"));
    copy_plugin(&scratch, "vote");
    job["plugins"] = json!([{"path": "vote.wasm"}]);
    job["columns"] = json!([{"name": "mood", "column_type": "vote", "source": "document", "question": "How?", "labels": ["a", "b"], "model_alias": "writer"}]);
    scratch.write("job.json", job.to_string());
    scratch
        .run(&create("-n 2 --dry-run"))
        .exits(0)
        .says("at least 10 requests, more than about $");
}

#[test]
fn a_cap_that_lets_few_requests_out_at_once_is_named_as_the_limit() {
    let server = Server::start(|_| Reply::text("Yes.").after(Duration::from_millis(300)));
    let mut job = priced();
    // Each request might cost $2, and costs two cents.
    job["model_configs"][0]["inference_parameters"] =
        json!({"max_parallel_requests": 64, "max_tokens": 1000});
    scratch_for(&server, &job)
        .run(&create("-n 6 --max-cost 5"))
        .exits(0)
        .says("Limited by your `--max-cost`: requests waited for")
        .says("lower the model's `max_tokens`");
}
