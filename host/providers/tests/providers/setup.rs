use serde_json::json;
use warpline_core::Reason;
use warpline_core::model::ModelRequest;

use crate::support::Rig;

#[test]
fn a_bad_provider_is_refused_with_its_place_and_without_its_secrets() {
    let endpoint = "http://127.0.0.1:1";
    let mock = |script| json!({"provider_type": "mock", "mock": script});
    for (provider, start) in [
        (json!({}), "[0].endpoint: the provider has no `endpoint`"),
        (
            json!({"endpoint": "localhost:8000/v1"}),
            "[0].endpoint: the endpoint does not start with `http://`",
        ),
        (
            json!({"endpoint": "http://127.0.0.1:port"}),
            "[0].endpoint: the endpoint is not an address",
        ),
        (
            json!({"endpoint": "http://me:hunter2@127.0.0.1"}),
            "[0].endpoint: the endpoint holds a user name or password",
        ),
        (
            json!({"endpoint": "http://127.0.0.1/openai/deployments/d", "provider_type": "azure"}),
            "[0].endpoint: an Azure deployment's",
        ),
        (
            json!({"endpoint": endpoint, "api_key": "WARPLINE_UNSET_KEY"}),
            "[0].api_key: the environment variable `WARPLINE_UNSET_KEY`",
        ),
        (
            json!({"endpoint": endpoint, "api_key": "hunter2\nx"}),
            "[0].api_key: the value has a line break",
        ),
        (
            json!({"endpoint": endpoint, "extra_headers": {"a b": "hunter2"}}),
            "[0].extra_headers.a b: this is not a header's name",
        ),
        (
            json!({"endpoint": endpoint, "mock": {}}),
            "[0].mock: only the mock takes a script",
        ),
        (
            mock(json!({"latnecy": 1})),
            "[0].mock.latnecy: unknown key `latnecy`; did you mean `latency`?",
        ),
        (
            mock(json!({"models": {"m": {"latency": -1}}})),
            "[0].mock.models.m.latency: -1 is not between 0 and",
        ),
        (
            mock(json!({"replies": [{"share": 90}]})),
            "[0].mock.replies[0].share: 90 is not between 0 and 1",
        ),
        (
            mock(json!({"replies": [{"status": 42}]})),
            "[0].mock.replies[0].status: 42 is not an HTTP status",
        ),
    ] {
        let problem = Rig::try_new(provider, json!({}), Default::default())
            .err()
            .unwrap()
            .to_string();
        assert!(
            problem.starts_with(start) && !problem.contains("hunter2"),
            "{problem}"
        );
    }
    let anthropic = json!({"endpoint": endpoint, "provider_type": "anthropic"});
    let problem = Rig::try_new(anthropic, json!({"dimensions": 8}), Default::default())
        .err()
        .unwrap();
    assert_eq!(problem.path_text(), "[0].provider_type");
}

#[tokio::test]
async fn a_request_of_another_type_than_its_model_is_never_sent() {
    let rig = Rig::mock(json!({}), json!({}));
    assert_eq!(
        rig.call(ModelRequest::Embedding(vec!["a".into()]))
            .await
            .unwrap_err()
            .reason,
        Reason::Input
    );
    assert_eq!(rig.requests(), 0);
}
