//! Replies that real providers send, and what each should lead to.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use warpline_core::Reason::*;
use warpline_core::Recovery::*;
use warpline_providers::{Budget, ExecutorOptions};

use crate::support::{Rig, completion};

fn always(reply: Value) -> Rig {
    Rig::mock(json!({"replies": [reply]}), json!({}))
}

/// Other requests, such as probes, succeed.
fn only_for_hello(mut reply: Value) -> Rig {
    reply["prompt_contains"] = "hello".into();
    always(reply)
}

fn error(status: u16, code: &str, message: &str) -> Value {
    json!({"status": status, "body": {"error": {"code": code, "message": message}}})
}

fn with_header(mut reply: Value, name: &str, value: &str) -> Value {
    reply["headers"] = json!({name: value});
    reply
}

#[tokio::test(start_paused = true)]
async fn each_error_stops_the_run_drops_the_row_or_is_retried() {
    let ok = |body| json!({"body": body});
    for (reply, reason, recovery) in [
        (
            error(429, "insufficient_quota", "no credit"),
            Quota,
            StopRun,
        ),
        (error(402, "", "Insufficient credits"), Quota, StopRun),
        (error(429, "billing_not_active", ""), Quota, StopRun),
        (
            error(429, "", "Rate limit exceeded: free-models-per-day"),
            Quota,
            StopRun,
        ),
        (
            json!({"status": 429, "body": [{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "40s"}]}}]}),
            Quota,
            StopRun,
        ),
        (
            error(400, "json_validate_failed", ""),
            warpline_core::Reason::InvalidReply,
            GiveUp,
        ),
        (error(498, "", ""), ProviderError, GiveUp),
        (
            json!({"status": 403, "body": "<html>Blocked</html>"}),
            Authentication,
            GiveUp,
        ),
        (
            error(
                429,
                "",
                "Limit on tokens per day. Please try again in 2h3m4.5s.",
            ),
            Quota,
            StopRun,
        ),
        (
            error(400, "", "Your credit balance is too low to access the API"),
            Quota,
            StopRun,
        ),
        (
            error(429, "", "You have reached your specified API usage limits"),
            Quota,
            StopRun,
        ),
        (error(401, "", "who are you?"), Authentication, StopRun),
        (
            error(403, "", "not in your region"),
            Authentication,
            StopRun,
        ),
        (
            json!({"status": 400, "body": [{"error": {"message": "API key not valid."}}]}),
            Authentication,
            StopRun,
        ),
        (
            error(404, "model_not_found", "no such model"),
            UnknownModel,
            StopRun,
        ),
        (
            error(400, "", "x/y is not a valid model ID"),
            UnknownModel,
            StopRun,
        ),
        (
            error(400, "context_length_exceeded", "too long"),
            Rejected,
            DropRow,
        ),
        (error(413, "", ""), Rejected, DropRow),
        (error(422, "", "bad field"), Rejected, DropRow),
        (
            error(
                429,
                "rate_limit_exceeded",
                "Request too large on tokens per min (TPM): Limit 1000, Requested 5000",
            ),
            Rejected,
            DropRow,
        ),
        (
            json!({"status": 403, "body": {"error": {"message": "no", "metadata": {"reasons": ["violence"]}}}}),
            Rejected,
            DropRow,
        ),
        (
            json!({"status": 500, "body": {"error": {"type": "exceed_context_size_error", "message": "long"}}}),
            Rejected,
            DropRow,
        ),
        (
            ok(
                json!({"choices": [{"message": {"content": "Half"}, "finish_reason": "content_filter"}]}),
            ),
            Rejected,
            DropRow,
        ),
        (
            ok(completion(
                json!({"content": null, "refusal": "I will not."}),
            )),
            Rejected,
            DropRow,
        ),
        (
            ok(json!({"error": {"code": 400, "message": "bad"}})),
            Rejected,
            DropRow,
        ),
        (
            with_header(error(500, "", ""), "x-should-retry", "false"),
            ProviderError,
            DropRow,
        ),
        (
            with_header(error(400, "", ""), "x-should-retry", "true"),
            ProviderError,
            GiveUp,
        ),
        (error(408, "", ""), ProviderError, GiveUp),
        (error(409, "", ""), ProviderError, GiveUp),
        (error(500, "", ""), ProviderError, GiveUp),
        (error(503, "", ""), ProviderError, GiveUp),
        (error(529, "", ""), ProviderError, GiveUp),
        (
            ok(
                json!({"choices": [{"message": {"content": "Half"}, "error": {"code": 502, "message": "upstream"}}]}),
            ),
            ProviderError,
            GiveUp,
        ),
        (ok(json!({"choices": []})), ProviderError, GiveUp),
        (ok(json!("{\"choices\": [{\"mess")), ProviderError, GiveUp),
        (ok(json!("")), ProviderError, GiveUp),
        (json!({"fault": "reset"}), Connection, GiveUp),
        (json!({"fault": "hang"}), Timeout, GiveUp),
    ] {
        let rig = only_for_hello(reply.clone());
        let failure = rig.ask("hello").await.unwrap_err();
        // The second attempt is free, since no probe goes before it.
        let attempts = match (recovery, reply["status"].as_u64()) {
            (GiveUp, Some(498 | 503 | 529)) => 23,
            (GiveUp, _) if reason == Timeout => 5,
            (GiveUp, _) => 9,
            _ => 1,
        };
        assert_eq!(
            (failure.reason, failure.recovery, rig.requests()),
            (reason, recovery, attempts),
            "{reply}"
        );
        assert!(
            failure.message.starts_with("provider `p`, model `m`: "),
            "{failure}"
        );
        rig.assert_idle();
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_and_its_look_alikes_use_up_no_retry() {
    for mut reply in [
        error(
            429,
            "RateLimitReached",
            "Rate limit of 1000 per 60s exceeded for tokens. Ask for a quota increase.",
        ),
        json!({"status": 429, "body": {"status": 429, "title": "Too Many Requests"}}),
        with_header(error(402, "", "busy"), "retry-after", "1"),
        error(
            429,
            "",
            "Limit on tokens per day. Please try again in 3.5s.",
        ),
        json!({"body": {"error": {"code": 429, "message": "upstream is busy"}}}),
    ] {
        reply["times"] = 10.into();
        let rig = always(reply);
        rig.ask("hello").await.unwrap();
        let usage = &rig.0.usage()[0];
        assert_eq!(
            (usage.requests, usage.refusals, usage.retries, usage.replies),
            (11, 10, 0, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_delay_in_a_header_or_in_the_body_is_waited_out() {
    let in_body = json!({"error": {"metadata": {"headers": {"X-RateLimit-Reset": "7000"}}}});
    for reply in [
        json!({"status": 429, "times": 1, "headers": {"retry-after": 7}}),
        json!({"status": 503, "times": 1, "headers": {"retry-after": 7}}),
        json!({"status": 429, "times": 1, "headers": {"date": "Sun, 09 Sep 2001 01:46:40 GMT", "retry-after": 1_000_000_007}}),
        json!({"status": 429, "times": 1, "body": [{"error": {"details": [{"retryDelay": "7.2s"}]}}]}),
        with_header(
            json!({"status": 429, "times": 1, "body": {"error": "too many tokens per day"}}),
            "retry-after",
            "7",
        ),
        json!({"status": 429, "times": 1, "headers": {"date": "Thu, 01 Jan 1970 00:00:00 GMT"}, "body": in_body}),
    ] {
        let start = Instant::now();
        always(reply).ask("hello").await.unwrap();
        assert_eq!(start.elapsed().as_secs(), 7);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_quotes_the_prompt_cannot_stop_the_run() {
    let prompt = "Answer this ticket: my app says invalid API key";
    let rig = always(error(400, "", &format!("Cannot process: {prompt}")));
    assert_eq!(rig.ask(prompt).await.unwrap_err().recovery, DropRow);
    let rig = always(error(400, "", "Invalid API key"));
    assert_eq!(rig.ask(prompt).await.unwrap_err().recovery, StopRun);
}

#[tokio::test(start_paused = true)]
async fn a_gateways_page_is_retried_and_never_quoted() {
    let page = "<html><h1>Bad gateway</h1></html>";
    for status in [200, 502, 520] {
        always(json!({"status": status, "body": page, "times": 2}))
            .ask("hello")
            .await
            .unwrap();
    }
    let failure = only_for_hello(json!({"status": 502, "body": page}))
        .ask("hello")
        .await
        .unwrap_err();
    assert_eq!(
        failure.message,
        "provider `p`, model `m`: the provider failed (HTTP 502): an HTML page"
    );
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_missing_or_cut_off_is_never_passed_off_as_text() {
    let cut_off = json!({"choices": [{"message": {"content": null, "reasoning": "First I"}, "finish_reason": "length"}]});
    for (body, reason) in [
        (completion(json!({"content": null})), EmptyReply),
        (
            completion(json!({"content": "", "reasoning_content": "Hello there."})),
            ReasoningOnly,
        ),
        (
            completion(json!({"content": "", "reasoning": "Hello there."})),
            ReasoningOnly,
        ),
        (cut_off, Truncated),
    ] {
        let rig = always(json!({"body": body}));
        assert_eq!(
            rig.ask("hello").await.unwrap().text().unwrap_err().reason,
            reason
        );
        assert_eq!(rig.0.usage()[0].truncated, u64::from(reason == Truncated));
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_without_usable_counts_is_kept_and_its_tokens_are_estimated() {
    for usage in [
        json!(null),
        json!({"prompt_tokens": null, "completion_tokens": null}),
        json!({"prompt_tokens": -1}),
        json!({"prompt_tokens": 0, "completion_tokens": 0}),
        json!("none"),
    ] {
        let mut body = completion(json!({"content": "12345678"}));
        body["usage"] = usage;
        let rig = always(json!({"body": body}));
        let reply = rig.ask("1234").await.unwrap();
        assert_eq!((reply.content.as_str(), reply.usage), ("12345678", None));
        let usage = &rig.0.usage()[0];
        assert_eq!(
            (
                usage.replies_without_usage,
                usage.input_tokens,
                usage.output_tokens
            ),
            (1, 1, 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_more_is_sent_once_the_quota_is_spent() {
    let rig = always(error(429, "insufficient_quota", "no credit"));
    let results = rig.ask_many(100).await;
    assert!(
        results
            .iter()
            .all(|result| result.as_ref().unwrap_err().reason == Quota)
    );
    assert_eq!(rig.requests(), 4);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_starts_when_the_request_is_sent() {
    let rig = Rig::mock(
        json!({"latency": 0.9}),
        json!({"max_parallel_requests": 1, "timeout": 1}),
    );
    assert!(rig.ask_many(20).await.iter().all(Result::is_ok));
    assert_eq!(rig.requests(), 20);
}

#[tokio::test(start_paused = true)]
async fn the_request_budget_is_exact_and_the_token_budget_stops_the_next_request() {
    let budgeted = |budget, cap| {
        let provider = json!({"provider_type": "mock", "mock": {"latency": 1, "replies": [{"content": "ok"}]}});
        Rig::try_new(
            provider,
            json!({"max_parallel_requests": cap}),
            ExecutorOptions {
                budget,
                ..Default::default()
            },
        )
        .unwrap()
    };
    let rig = budgeted(
        Budget {
            max_requests: Some(7),
            ..Budget::default()
        },
        4,
    );
    rig.0.health_check("a").await.unwrap();
    let failures: Vec<_> = rig
        .ask_many(20)
        .await
        .into_iter()
        .filter_map(Result::err)
        .collect();
    assert_eq!(
        (
            rig.requests(),
            failures.len(),
            failures[0].reason,
            failures[0].recovery
        ),
        (7, 13, Budget, StopRun)
    );

    let rig = budgeted(
        Budget {
            max_tokens: Some(1),
            ..Budget::default()
        },
        1,
    );
    assert_eq!(
        rig.ask_many(5)
            .await
            .iter()
            .filter(|result| result.is_ok())
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn shutdown_lets_calls_in_flight_finish_and_cancels_those_that_wait() {
    let script = json!({"latency": 1, "replies": [{"prompt_contains": "row 0", "status": 500, "headers": {"retry-after": 100}}]});
    let (rig, start) = (
        Rig::mock(script, json!({"max_parallel_requests": 1})),
        Instant::now(),
    );
    let (results, ()) = tokio::join!(rig.ask_many(3), async {
        sleep(Duration::from_millis(1500)).await;
        rig.0.shutdown();
    });
    let reasons: Vec<_> = results
        .into_iter()
        .map(|result| result.err().map(|failure| failure.reason))
        .collect();
    assert_eq!(
        (reasons, start.elapsed().as_secs()),
        (vec![Some(Cancelled), None, Some(Cancelled)], 2)
    );
}

#[tokio::test(start_paused = true)]
async fn dropping_calls_frees_their_leases_and_places() {
    let rig = always(json!({"fault": "hang"}));
    timeout(Duration::from_secs(1), rig.ask_many(10))
        .await
        .unwrap_err();
    rig.assert_idle();
    assert_eq!(rig.0.pressure().endpoint(0).limit, 4);
}

#[tokio::test(start_paused = true)]
async fn a_health_check_passes_a_busy_or_terse_model_and_fails_a_wrong_one() {
    for reply in [
        json!({"status": 429}),
        json!({"fault": "truncated"}),
        json!({"fault": "empty"}),
        json!({"status": 503, "times": 2}),
    ] {
        always(reply).0.health_check("a").await.unwrap();
    }
    // The first request asks for one token, which a reasoning model rejects.
    let rig = Rig::mock(
        json!({"replies": [{"after": 1}, {"status": 400}]}),
        json!({}),
    );
    rig.0.health_check("a").await.unwrap();
    for (status, reason) in [
        (400, Rejected),
        (401, Authentication),
        (404, UnknownModel),
        (500, ProviderError),
    ] {
        let failure = always(json!({"status": status}))
            .0
            .health_check("a")
            .await
            .unwrap_err();
        assert_eq!((failure.reason, failure.recovery), (reason, StopRun));
    }
    for kind in ["embedding", "image"] {
        Rig::mock(json!({}), json!({"generation_type": kind}))
            .0
            .health_check("a")
            .await
            .unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_spent_budget_keeps_no_call_waiting_for_its_turn() {
    let options = ExecutorOptions {
        budget: Budget {
            max_requests: Some(2),
            ..Budget::default()
        },
        ..Default::default()
    };
    let (provider, rate) = (
        json!({"provider_type": "mock"}),
        json!({"requests_per_minute": 6}),
    );
    let rig = Rig::try_new(provider, rate, options).unwrap();
    let start = Instant::now();
    let failures = rig.ask_many(50).await.into_iter().filter_map(Result::err);
    let reasons: Vec<_> = failures.map(|failure| failure.reason).collect();
    assert_eq!(reasons, [warpline_core::Reason::Budget; 48]);
    assert!(start.elapsed().as_secs() <= 10, "{:?}", start.elapsed());
    rig.assert_idle();
}
