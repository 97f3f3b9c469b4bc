//! Every kind of job gives the same rows by either route.

use serde_json::{Value, json};

use super::provider::{Fate, Protocol, Provider, echo};
use super::{
    ROWS, assert_as_if_made_directly, chain, in_batches, in_both_protocols, scratch_with,
    use_provider,
};
use crate::plugins::copy_plugin;
use crate::resume::{assert_same_dataset, create, job, llm, metadata};
use crate::support::{Request, Scratch, Server, repository};

#[test]
fn a_chain_takes_one_batch_for_each_column_and_leaves_nothing_behind() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        scratch
            .run(&in_batches())
            .exits(0)
            .says("the provider worked on batches");
        let account = provider.account();
        assert_eq!((account.sizes(), account.bills()), (vec![20, 20], [40, 0]));
        account.assert_nothing_left();
        let run = &metadata(&scratch, "dataset")["run"];
        assert_eq!(run["model_usage"][0]["input_tokens"], 400);
        assert_eq!(run["column_tokens"]["answer"]["cells"], 20);
        assert_as_if_made_directly(&scratch, protocol);
    });
}

/// Runs a job by both routes with the same model, and gives the sizes of its batches.
fn by_both_routes(
    protocol: Protocol,
    job: &Value,
    model: fn(&Request, u32) -> Fate,
    prepare: impl Fn(&Scratch),
    flags: &str,
) -> Vec<usize> {
    let [batched, direct] = [protocol; 2].map(Provider::start);
    let scratch = scratch_with(&batched, job);
    prepare(&scratch);
    for (provider, route) in [(&batched, "--batch"), (&direct, "-d direct")] {
        provider.account().model = Box::new(model);
        use_provider(&scratch, provider);
        scratch
            .run(&create(&format!("{ROWS} {route} {flags}")))
            .exits(0);
    }
    assert_same_dataset(&scratch, "dataset", "direct");
    let [batched, direct] = [batched.account(), direct.account()];
    assert_eq!(batched.bills(), [direct.bills()[1], 0]);
    batched.sizes()
}

#[test]
fn a_correction_and_a_restart_each_take_a_pass() {
    let mut job = job();
    let schema =
        json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    job["columns"] = json!([{"name": "n", "column_type": "llm-structured", "model_alias": "writer", "prompt": "Ask {{ id }}.", "output_format": schema}]);
    let model = |request: &Request, before| {
        let (text, is_correction) = (
            request.body["messages"].to_string(),
            request.prompt().contains("corrected"),
        );
        let is_wrong =
            (text.contains("Ask 3.") && !is_correction) || (text.contains("Ask 5.") && before == 0);
        Fate::Text(if is_wrong {
            "no".into()
        } else {
            json!({"n": text.len()}).to_string()
        })
    };
    let patient = |scratch: &Scratch| {
        scratch.write("run.json", r#"{"max_conversation_correction_steps": 1, "max_conversation_restarts": 1, "buffer_size": 8}"#);
    };
    in_both_protocols(|protocol| {
        assert_eq!(
            by_both_routes(protocol, &job, model, patient, ""),
            [20, 2, 1]
        )
    });
}

#[test]
fn steps_and_new_draws_work_in_passes() {
    let mut job = job();
    job["columns"] = json!([
        {"name": "lot", "column_type": "sampler", "sampler_type": "uniform", "params": {"low": 0, "high": 200}, "convert_to": "int"},
        llm("answer", "Ask {{ lot }}"),
    ]);
    job["steps"] = json!([
        {"keep": "{{ not answer.endswith('7') }}"},
        {"distinct": {"columns": ["answer"]}},
        {"expand": {"times": 2, "as": "try"}},
        {"columns": [llm("variant", "Vary {{ answer }} {{ try }}")]},
        {"collect": {"as": "variants"}},
        {"columns": [llm("best", "Pick {{ variants | length }} of {{ answer }}")]},
    ]);
    let sizes = by_both_routes(
        Protocol::Openai,
        &job,
        |request, _| echo(request),
        |_| {},
        "--exact",
    );
    assert!(sizes[0] == 20 && sizes.len() > 3, "{sizes:?}");
}

#[test]
fn a_tool_is_called_between_two_passes() {
    let mut job = job();
    job["tool_configs"] =
        json!([{"tool_alias": "dates", "providers": ["calendar"], "allow_tools": ["weekday"]}]);
    job["columns"] = json!([{"name": "day", "column_type": "llm-text", "model_alias": "writer", "prompt": "Ask {{ id }}", "tool_alias": "dates", "with_trace": "all_messages"}]);
    let model = |request: &Request, _| match request.body["messages"].to_string().contains("Friday")
    {
        true => Fate::Text("A Friday.".into()),
        false => Fate::Tool("weekday", json!({"day": "2027-01-01"})),
    };
    let with_server = |scratch: &Scratch| {
        let script = repository().join("examples/tools/calendar_server.py");
        let calendar = json!({"name": "calendar", "provider_type": "stdio", "command": "python3", "args": [script]});
        scratch.write(
            "home/mcp_providers.yaml",
            json!({"providers": [calendar]}).to_string(),
        );
    };
    in_both_protocols(|protocol| {
        assert_eq!(
            by_both_routes(protocol, &job, model, with_server, ""),
            [20, 20]
        )
    });
}

#[test]
fn a_plugins_calls_that_are_sent_together_share_a_batch() {
    let mut job = job();
    job["plugins"] = json!([{"path": "vote.wasm"}]);
    job["columns"] = json!([
        llm("review", "Ask {{ id }}"),
        {"name": "mood", "column_type": "vote", "source": "review", "question": "How?", "labels": ["glad", "cross"], "model_alias": "writer"},
    ]);
    let model = |request: &Request, _| match request.body.to_string().contains("glad") {
        true => Fate::Text(r#"{"label": "glad"}"#.into()),
        false => echo(request),
    };
    assert_eq!(
        by_both_routes(
            Protocol::Openai,
            &job,
            model,
            |it| copy_plugin(it, "vote"),
            ""
        ),
        [20, 100]
    );
}

#[test]
fn embeddings_go_in_a_batch_of_their_own_and_other_models_run_beside() {
    let (provider, plain) = (Provider::start(Protocol::Openai), Server::echo());
    let mut job = job();
    let model = |alias, provider| json!({"alias": alias, "model": alias, "provider": provider, "skip_health_check": true});
    let (mut embedder, mut hurried) = (model("embedder", "local"), model("hurried", "local"));
    embedder["inference_parameters"] = json!({"generation_type": "embedding"});
    hurried["batch"] = false.into();
    job["model_configs"] = json!([
        model("writer", "local"),
        embedder,
        hurried,
        model("own", "plain")
    ]);
    let asking = |alias, prompt| json!({"name": alias, "column_type": "llm-text", "model_alias": alias, "prompt": prompt});
    job["columns"] = json!([
        asking("own", "Own {{ id }}"),
        asking("hurried", "Hurry {{ id }}"),
        llm("answer", "Ask {{ own }}"),
        {"name": "vector", "column_type": "embedding", "model_alias": "embedder", "target_column": "hurried"},
    ]);
    let scratch = scratch_with(&provider, &job);
    let providers =
        json!({"providers": [provider.entry(), {"name": "plain", "endpoint": plain.endpoint()}]});
    scratch.write("home/model_providers.yaml", providers.to_string());
    scratch
        .run(&format!("{} -f jsonl", in_batches()))
        .exits(0)
        .says("the provider `plain` has no batch routes");
    let account = provider.account();
    assert_eq!((account.sizes(), account.bills()), (vec![20, 20], [40, 20]));
    assert_eq!(
        plain
            .requests()
            .iter()
            .filter(|it| it.path != "/v1/batches")
            .count(),
        20
    );
    let row = &scratch.jsonl("artifacts/dataset/dataset.jsonl")[12];
    assert_eq!(row["answer"], "Re: Ask Re: Own 12");
    assert_eq!(row["vector"]["embeddings"], json!([[14.0, 1.0]]));
}

#[test]
fn one_model_uses_batches_without_the_flag_but_not_in_a_preview() {
    let (provider, mut job) = (Provider::start(Protocol::Openai), job());
    job["model_configs"][0]["batch"] = true.into();
    job["model_configs"][0]["inference_parameters"]["extra_body"] = json!({"stream": true});
    let scratch = scratch_with(&provider, &job);
    scratch.run("preview job.json -n 2").exits(0);
    scratch.run(&create(ROWS)).exits(0);
    assert_eq!(provider.account().bills(), [40, 4]);
}

#[test]
fn claudes_thinking_is_learned_from_one_request_and_a_shared_prompt_is_marked() {
    let (provider, mut job) = (Provider::start(Protocol::Anthropic), job());
    let mut column = llm("answer", "Ask {{ id }}");
    column["extract_reasoning_content"] = true.into();
    column["system_prompt"] = "Follow this rule.\n".repeat(200).into();
    job["columns"] = json!([column]);
    provider.account().model = Box::new(|request, _| {
        let thought = if request.body["thinking"]["display"] == "summarized" {
            "Hm."
        } else {
            ""
        };
        Fate::Blocks(
            json!([{"type": "thinking", "thinking": thought, "signature": "s"}, {"type": "text", "text": "Yes."}]),
        )
    });
    let scratch = scratch_with(&provider, &job);
    scratch.run(&format!("{} -f jsonl", in_batches())).exits(0);
    let account = provider.account();
    assert_eq!(account.bills(), [19, 2]);
    let is_marked = |body: &Value| body["system"].to_string().contains("cache_control");
    assert_eq!(
        account.batches[0]
            .lines
            .iter()
            .filter(|line| is_marked(&line.body))
            .count(),
        18
    );
    let rows = scratch.jsonl("artifacts/dataset/dataset.jsonl");
    assert!(
        rows.len() == 20
            && rows
                .iter()
                .all(|row| row["answer__reasoning_content"] == "Hm.")
    );
}
