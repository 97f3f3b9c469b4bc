//! What counts as a whole reply, and what of it goes back with a tool's result.

use serde_json::{Value, json};
use warpline_core::Reason;
use warpline_core::model::{ChatReply, ChatRequest, Message};

use crate::support::{Rig, Server, completion};

#[tokio::test(start_paused = true)]
async fn only_a_known_good_finish_reason_or_none_is_a_whole_answer() {
    for (reason, expected, requests) in [
        (json!(null), Ok("Half"), 1),
        (json!("STOP"), Ok("Half"), 1),
        (json!("eos"), Ok("Half"), 1),
        (json!("model_length"), Err(Reason::Truncated), 1),
        (
            json!("content_filter: RECITATION"),
            Err(Reason::Rejected),
            1,
        ),
        (json!("abort"), Err(Reason::Truncated), 9),
        (json!("a_name_from_next_year"), Err(Reason::Truncated), 9),
    ] {
        let body = json!({"choices": [{"message": {"content": "Half"}, "finish_reason": reason}]});
        let rig_for = |prompt| {
            Rig::mock(
                json!({"replies": [{"body": body, "prompt_contains": prompt}]}),
                json!({}),
            )
        };
        let rig = rig_for("Hi");
        let text = (rig.ask("Hi").await).and_then(|reply| reply.text().map(String::from));
        let text = text.as_deref().map_err(|failure| failure.reason);
        assert_eq!((text, rig.requests()), (expected, requests), "{reason}");
        assert_eq!(
            rig_for("").0.health_check("a").await.is_ok(),
            expected != Err(Reason::Rejected)
        );
    }
}

#[tokio::test]
async fn thinking_chunks_are_reasoning() {
    for thinking in [
        json!({"type": "thinking", "thinking": "Elbe?"}),
        json!({"type": "thinking", "thinking": [{"type": "text", "text": "Elbe?"}]}),
        json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Elbe?"}]}),
    ] {
        let body = completion(json!({"content": [thinking, {"type": "text", "text": "Danube"}]}));
        let rig = Rig::mock(json!({"replies": [{"body": body}]}), json!({}));
        let reply = rig.ask("Hi").await.unwrap();
        assert_eq!(
            (reply.thought().as_deref(), reply.text()),
            (Some("Elbe?"), Ok("Danube"))
        );
    }
}

/// The message as which a reply goes back, after a stay in the journal.
async fn sent_back(provider_type: &str, body: Value, edit: fn(&mut ChatReply)) -> Value {
    let server = Server::json(body).await;
    let provider = json!({"endpoint": server.url, "provider_type": provider_type});
    let rig = Rig::new(provider, json!({}));
    let mut reply = serde_json::from_value(json!(rig.ask("Hi").await.unwrap())).unwrap();
    edit(&mut reply);
    let request = ChatRequest {
        messages: vec![Message::user("Hi"), Message::Assistant(reply)],
        ..ChatRequest::default()
    };
    rig.chat(request).await.unwrap();
    server.last().body["messages"][1].clone()
}

fn calling(arguments: &str) -> Value {
    let function = json!({"name": "find", "arguments": arguments});
    json!({"role": "assistant", "content": null, "tool_calls": [{"id": "c", "type": "function", "function": function}]})
}

#[tokio::test]
async fn signatures_and_reasoning_go_back_where_they_came() {
    let signature = json!({"google": {"thought_signature": "c2ln"}});
    let mut signed = calling("{}");
    signed["tool_calls"][0]["extra_content"] = signature;
    for (name, value) in [
        ("reasoning", json!("hm")),
        ("reasoning_content", json!("hm")),
        (
            "reasoning_details",
            json!([{"type": "reasoning.encrypted", "data": "c2ln"}]),
        ),
        (
            "content",
            json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]),
        ),
    ] {
        let mut message = signed.clone();
        message[name] = value;
        assert_eq!(
            sent_back("openai", completion(message.clone()), |_| ()).await,
            message
        );
    }
    let think = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
    let call = json!({"type": "tool_use", "id": "c", "name": "find", "input": {}});
    let blocks = json!([think, call, think, call]);
    let turn = sent_back("anthropic", json!({"content": blocks}), |_| ()).await;
    assert_eq!(turn["content"], blocks);
}

#[tokio::test]
async fn arguments_go_back_as_an_object() {
    for (sent, back) in [
        ("", "{}"),
        ("null", "{}"),
        ("{q", "{}"),
        ("{\"q\": 1}", "{\"q\": 1}"),
    ] {
        assert_eq!(
            sent_back("openai", completion(calling(sent)), |_| ()).await,
            calling(back)
        );
    }
}

#[tokio::test]
async fn a_stored_call_without_its_turn_keeps_the_bytes_of_its_request() {
    let mut message = calling("{q");
    message["reasoning"] = "hm".into();
    let turn = sent_back("openai", completion(message), |reply| {
        reply.tool_turn = None
    })
    .await;
    assert_eq!(
        turn.to_string(),
        r#"{"role":"assistant","content":null,"reasoning_content":"hm","tool_calls":[{"id":"c","type":"function","function":{"name":"find","arguments":"{q"}}]}"#
    );
}
