use serde_json::{Value, json};
use warpline_core::model::{
    ChatRequest, ImageRequest, Media, Message, ModelReply, ModelRequest, Tool,
};

use crate::support::{Rig, question};

fn plain() -> Rig {
    Rig::mock(json!({}), json!({}))
}

#[tokio::test]
async fn an_answer_depends_on_the_request_alone() {
    let rig = plain();
    let other = rig.ask("two").await.unwrap();
    let one = rig.ask("one").await.unwrap();
    assert_eq!(one, plain().ask("one").await.unwrap());
    assert_ne!(one.content, other.content);
}

#[tokio::test]
async fn code_comes_in_the_fence_that_the_prompt_ends_with() {
    let reply = plain()
        .ask("Port ```python\nx = 1\n``` and answer in a ```sql block.")
        .await
        .unwrap();
    assert!(
        reply.content.starts_with("```sql\nSELECT ") && reply.content.ends_with("\n```"),
        "{reply:?}"
    );
}

#[tokio::test]
async fn every_format_that_is_checked_is_met() {
    let options = || jsonschema::options().should_validate_formats(true);
    for format in options().known_formats(jsonschema::Draft::Draft202012) {
        let schema = json!({"type": "string", "format": format});
        let request = ChatRequest {
            response_schema: Some(schema.clone()),
            ..question("Hi")
        };
        let value = serde_json::from_str(&plain().chat(request).await.unwrap().content).unwrap();
        assert!(
            options().build(&schema).unwrap().is_valid(&value),
            "{format}: {value}"
        );
    }
}

#[tokio::test]
async fn a_schema_is_satisfied_whether_it_is_in_the_prompt_or_native() {
    let schema = json!({
        "$defs": {"node": {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}},
        "type": "object",
        "properties": {
            "age": {"type": "integer", "exclusiveMinimum": 17, "maximum": 19},
            "debt": {"type": "number", "exclusiveMaximum": 0},
            "even": {"type": "integer", "multipleOf": 2},
            "code": {"type": "string", "minLength": 30, "maxLength": 30},
            "zip": {"type": "string", "pattern": "^[0-9]{5}$", "examples": ["00501"]},
            "note": {"anyOf": [{"type": "null"}, {"type": "string", "format": "date"}]},
            "tags": {"type": "array", "items": {"enum": ["a", "b", "c"]}, "minItems": 3, "uniqueItems": true},
            "both": {"allOf": [{"properties": {"x": {"const": 1}}, "required": ["x"]}, {"properties": {"y": {"type": "boolean"}}, "required": ["y"]}]},
            "tree": {"$ref": "#/$defs/node"},
        },
        "required": ["age", "debt", "even", "code", "zip", "note", "tags", "both", "tree"],
    });
    let (rig, validator) = (plain(), jsonschema::validator_for(&schema).unwrap());
    for row in 0..20 {
        let native = rig.chat(ChatRequest {
            response_schema: Some(schema.clone()),
            ..question(format!("row {row}"))
        });
        let tagged = rig.ask(format!(
            "{{row {row}}} <response_schema>\n{schema}\n</response_schema>"
        ));
        let bare = rig.ask(format!("{{row {row}}} Follow {schema}, please."));
        for reply in [native.await, tagged.await, bare.await] {
            let value: Value = serde_json::from_str(
                reply
                    .unwrap()
                    .content
                    .trim_start_matches("```json")
                    .trim_end_matches("```"),
            )
            .unwrap();
            validator.validate(&value).unwrap();
        }
    }
}

#[tokio::test]
async fn a_tool_is_called_once_and_then_the_question_is_answered() {
    let parameters = json!({"type": "object", "properties": {"city": {"const": "Lyon"}}});
    let tools = vec![Tool {
        name: "weather".into(),
        description: String::new(),
        parameters,
    }];
    let mut request = ChatRequest {
        tools,
        ..question("Is it raining?")
    };
    let first = plain().chat(request.clone()).await.unwrap();
    let call = first.tool_calls[0].clone();
    assert_eq!(
        (call.name.as_str(), call.arguments.as_str()),
        ("weather", r#"{"city":"Lyon"}"#)
    );
    request.messages.extend([
        Message::Assistant(first),
        Message::Tool {
            call_id: call.id,
            content: "no".into(),
        },
    ]);
    let second = plain().chat(request).await.unwrap();
    assert!(second.tool_calls.is_empty() && second.text().is_ok());
}

#[tokio::test]
async fn embeddings_are_the_same_in_both_encodings() {
    let embed = async |format| {
        let rig = Rig::mock(
            json!({}),
            json!({"encoding_format": format, "dimensions": 5}),
        );
        match rig
            .call(ModelRequest::Embedding(vec![
                "a".into(),
                "b".into(),
                "a".into(),
            ]))
            .await
        {
            Ok(ModelReply::Embedding(reply)) => reply.embeddings,
            other => panic!("{other:?}"),
        }
    };
    let floats = embed("float").await;
    assert_eq!(floats, embed("base64").await);
    assert!(floats[0].len() == 5 && floats[0] == floats[2] && floats[0] != floats[1]);
}

#[tokio::test]
async fn images_come_by_both_routes() {
    for model in ["gpt-image-1", "a-chat-model"] {
        let rig = Rig::mock(
            json!({}),
            json!({"model": model, "generation_type": "image"}),
        );
        let reply = rig
            .call(ModelRequest::Image(ImageRequest {
                prompt: "a loom".into(),
                context: Vec::new(),
            }))
            .await;
        let Ok(ModelReply::Image(reply)) = reply else {
            panic!("{reply:?}")
        };
        assert!(
            matches!(&reply.images[..], [Media::Base64 { media_type, data }] if media_type == "image/png" && data.starts_with("iVBORw0KGgo"))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_models_own_script_sets_its_latency_whose_spread_keeps_the_mean() {
    let script = json!({"latency": 9, "models": {"m": {"latency": 1, "spread": 0.5}}});
    let rig = Rig::mock(script, json!({"max_parallel_requests": 50}));
    rig.ask_many(500).await;
    let ledger = rig.0.usage()[0].mock.unwrap();
    assert_eq!((ledger.served, ledger.peak_in_flight), (500, 50));
    assert!(
        (460..540).contains(&ledger.busy.as_secs()) && ledger.slowest.as_secs() >= 2,
        "{ledger:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_manuals_script_does_what_it_says() {
    let file: Value = serde_saphyr::from_str(include_str!(
        "../../../../examples/providers/busy-mock.yaml"
    ))
    .unwrap();
    let rig = Rig::new(
        file["providers"][0].clone(),
        json!({"max_parallel_requests": 64}),
    );
    assert!(rig.ask_many(300).await.iter().all(Result::is_ok));
    assert!(rig.ask("my password").await.is_err());
    let usage = &rig.0.usage()[0];
    assert!(
        usage.retries > 0 && usage.mock.unwrap().peak_in_flight == 24,
        "{usage:?}"
    );
}
