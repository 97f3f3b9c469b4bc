//! Streamed replies, over HTTP on loopback.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures::{StreamExt, stream};
use rand::RngExt;
use serde_json::{Value, json};
use tokio::time::sleep;
use warpline_core::model::ChatReply;
use warpline_core::{Failure, Random, Reason};

use crate::support::{Rig, Server, fine};

#[derive(Clone, Copy, Debug)]
enum Protocol {
    Chat,
    Messages,
    Responses,
}
use Protocol::*;

impl Protocol {
    fn client(self, server: &Server, mut parameters: Value) -> Rig {
        let mut provider = json!({"endpoint": server.url, "stream": true});
        match self {
            Chat => {}
            Messages => provider["provider_type"] = "anthropic".into(),
            Responses => parameters["route"] = "responses".into(),
        }
        Rig::new(provider, parameters)
    }

    /// One reply as plain JSON, and as events.
    fn reply(self, random: &mut Random) -> (Value, Vec<Value>) {
        let [thought, text] = [(); 2].map(|()| words(random));
        let inputs =
            Vec::from_iter((0..random.random_range(0..3)).map(|_| json!({"q": words(random)})));
        match self {
            Chat => chat(&thought, &text, &inputs, random),
            Messages => messages(&thought, &text, &inputs, random),
            Responses => responses(&thought, &text, &inputs, random),
        }
    }

    async fn ask(self, chunks: Vec<Vec<u8>>) -> Result<ChatReply, Failure> {
        let server = Server::answering(move |_| body(chunks.clone())).await;
        self.client(&server, json!({})).ask("Hi").await
    }
}

fn body(chunks: Vec<Vec<u8>>) -> Body {
    Body::from_stream(stream::iter(chunks).map(Ok::<_, Infallible>))
}

fn words(random: &mut Random) -> String {
    const PARTS: [&str; 9] = [
        "a",
        " ",
        "\n\n",
        "é",
        "🧶",
        "\"",
        "\\",
        "data: [DONE]",
        "{}",
    ];
    let parts = (0..random.random_range(1..12)).map(|_| PARTS[random.random_range(0..PARTS.len())]);
    parts.chain(["."]).collect()
}

fn cut<T: Clone>(mut whole: &[T], most: usize, random: &mut Random) -> Vec<Vec<T>> {
    let mut pieces = Vec::new();
    while !whole.is_empty() {
        let (piece, rest) = whole.split_at(random.random_range(1..=most.min(whole.len())));
        pieces.push(piece.to_vec());
        whole = rest;
    }
    pieces
}

fn pieces(text: &str, random: &mut Random) -> Vec<String> {
    let pieces = cut(&Vec::from_iter(text.chars()), 6, random);
    pieces.into_iter().map(String::from_iter).collect()
}

fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null})
}

fn chat(thought: &str, text: &str, inputs: &[Value], random: &mut Random) -> (Value, Vec<Value>) {
    let detail = |text: &str| json!({"type": "reasoning.text", "index": 0, "text": text});
    let mut signed = detail(thought);
    signed["signature"] = "s".into();
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "d"});
    let mut events = vec![delta(json!({"role": "assistant", "content": ""}))];
    for piece in pieces(thought, random) {
        events.push(delta(
            json!({"reasoning": piece, "reasoning_details": [detail(&piece)]}),
        ));
    }
    let signature = json!({"type": "reasoning.text", "index": 0, "signature": "s"});
    events.push(delta(
        json!({"reasoning_details": [signature, sealed, sealed]}),
    ));
    for piece in pieces(text, random) {
        events.push(delta(json!({"content": piece})));
    }
    let (mut calls, numbering) = (Vec::new(), random.random_range(0..3));
    for (position, input) in inputs.iter().enumerate() {
        let index = [Some(position), Some(0), None][numbering];
        let call = |arguments: &str| json!({"index": index, "id": format!("c{position}"), "function": {"name": "find", "arguments": arguments}, "extra_content": {"signature": position}});
        calls.push(call(&input.to_string()));
        events.push(delta(json!({"tool_calls": [call("")]})));
        for piece in pieces(&input.to_string(), random) {
            let call = json!({"index": index, "function": {"arguments": piece}});
            events.push(delta(json!({"tool_calls": [call]})));
        }
    }
    let reason = ["stop", "length"][random.random_range(0..2)];
    let usage = json!({"prompt_tokens": 3, "completion_tokens": 4});
    events.push(json!({"choices": [{"delta": {}, "finish_reason": reason}]}));
    events.push(json!({"choices": [], "usage": usage}));
    let message = json!({"content": text, "reasoning": thought, "reasoning_details": [signed, sealed, sealed], "tool_calls": calls});
    let choice = json!({"message": message, "finish_reason": reason});
    (json!({"choices": [choice], "usage": usage}), events)
}

fn messages(
    thought: &str,
    text: &str,
    inputs: &[Value],
    random: &mut Random,
) -> (Value, Vec<Value>) {
    let mut content = vec![
        json!({"type": "thinking", "thinking": thought, "signature": "signed"}),
        json!({"type": "redacted_thinking", "data": "d"}),
        json!({"type": "text", "text": text}),
    ];
    let call = |input| json!({"type": "tool_use", "id": "c", "name": "find", "input": input});
    content.extend(inputs.iter().map(call));
    let message = json!({"usage": {"input_tokens": 3, "output_tokens": 1}});
    let mut events = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "ping"}),
    ];
    for (index, block) in content.iter().enumerate() {
        let (mut start, mut deltas) = (block.clone(), Vec::new());
        for name in ["thinking", "signature", "text"] {
            if let Some(text) = block[name].as_str() {
                start[name] = "".into();
                deltas.extend(
                    pieces(text, random)
                        .iter()
                        .map(|piece| json!({name: piece})),
                );
            }
        }
        if let Some(input) = block.get("input") {
            start["input"] = json!({});
            let pieces = pieces(&input.to_string(), random);
            deltas.extend(pieces.iter().map(|piece| json!({"partial_json": piece})));
        }
        events.push(json!({"type": "content_block_start", "index": index, "content_block": start}));
        for delta in deltas {
            events.push(json!({"type": "content_block_delta", "index": index, "delta": delta}));
        }
    }
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"input_tokens": null, "output_tokens": 4}}));
    events.push(json!({"type": "message_stop"}));
    let usage = json!({"input_tokens": 3, "output_tokens": 4});
    (
        json!({"content": content, "stop_reason": "end_turn", "usage": usage}),
        events,
    )
}

fn responses(
    thought: &str,
    text: &str,
    inputs: &[Value],
    random: &mut Random,
) -> (Value, Vec<Value>) {
    let mut output = vec![
        json!({"type": "reasoning", "summary": [{"text": thought}], "encrypted_content": "e"}),
        json!({"type": "message", "content": [{"type": "output_text", "text": text}]}),
    ];
    let call = |input: &Value| json!({"type": "function_call", "call_id": "c", "name": "find", "arguments": input.to_string()});
    output.extend(inputs.iter().map(call));
    let whole = json!({"status": "completed", "output": output, "usage": {"input_tokens": 3, "output_tokens": 4}});
    let mut events = vec![json!({"type": "response.created", "response": {"output": []}})];
    for piece in pieces(text, random) {
        events.push(json!({"type": "response.output_text.delta", "delta": piece}));
    }
    events.push(json!({"type": "response.completed", "response": whole}));
    (whole, events)
}

fn framed(events: &[Value]) -> String {
    events
        .iter()
        .map(|event| format!("data: {event}\n\n"))
        .collect()
}

#[tokio::test]
async fn a_stream_cut_anywhere_gives_what_the_plain_reply_gives() {
    for seed in 0..40 {
        for protocol in [Chat, Messages, Responses] {
            let random = &mut Random::new(seed);
            let (plain, events) = protocol.reply(random);
            let opening = ["", ": waiting\n\n", "\u{feff}", "\nevent: x\n"][seed as usize % 4];
            let ending = ["", "data:[DONE]\n\n"][random.random_range(0..2)];
            let newline = ["\n", "\r\n"][random.random_range(0..2)];
            let wire = [opening, &framed(&events), ending]
                .concat()
                .replace('\n', newline);
            let most = [2, 40, 4000][random.random_range(0..3)];
            let streamed = protocol
                .ask(cut(wire.as_bytes(), most, random))
                .await
                .unwrap();
            let plain = protocol
                .ask(cut(plain.to_string().as_bytes(), most, random))
                .await;
            assert_eq!(streamed, plain.unwrap(), "{protocol:?} {seed}");
            assert!(streamed.content.ends_with('.') && streamed.reasoning.is_some());
            assert_eq!(streamed.usage.unwrap().output_tokens, 4);
        }
    }
}

/// Gives `first` once, and then plain replies.
async fn once(first: impl Into<Vec<u8>>) -> Server {
    let first = std::sync::Arc::new(parking_lot::Mutex::new(Some(first.into())));
    let mut then = fine().1.0;
    then["output"] = json!([{"type": "message", "content": [{"text": "Hi"}]}]);
    Server::answering(move |_| first.lock().take().unwrap_or(then.to_string().into())).await
}

#[tokio::test]
async fn a_stream_that_stops_short_or_fails_is_counted_and_asked_for_again() {
    let error =
        framed(&[json!({"type": "error", "error": {"type": "api_error", "message": "gone"}})]);
    let mut cases = Vec::new();
    for protocol in [Chat, Messages, Responses] {
        let (_, events) = protocol.reply(&mut Random::new(1));
        let unended =
            framed(&events[..events.len() - if matches!(protocol, Responses) { 1 } else { 2 }]);
        for ending in [
            "",
            "data: [DONE]\n\n",
            "data: {\"choi",
            &error,
            "error: {}\n\n",
        ] {
            cases.push((protocol, format!("{unended}{ending}")));
        }
    }
    let runs = cases.into_iter().map(async |(protocol, wire)| {
        let rig = protocol.client(&once(wire.clone()).await, json!({}));
        assert_eq!(rig.ask("Hi").await.unwrap().content, "Hi", "{wire}");
        let usage = &rig.0.usage()[0];
        assert_eq!((usage.requests, usage.unfinished), (2, 1), "{wire}");
        assert!(usage.output_tokens > 1, "{wire}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_stream_that_ends_well_but_was_damaged_on_the_way_is_asked_for_again() {
    let mut cases = Vec::new();
    for protocol in [Chat, Messages, Responses] {
        let (_, events) = protocol.reply(&mut Random::new(1));
        let (start, end) = events.split_at(events.len() - 1);
        for damage in [
            &b"event: error\ndata: {\"message\": \"gone\"}\n\n"[..],
            b"{\"error\": {\"message\": \"gone\"}}\n\n",
            b"data: {\"x\": \"\xe9\"}\n\n",
        ] {
            let wire = [framed(start).as_bytes(), damage, framed(end).as_bytes()].concat();
            cases.push((protocol, wire));
        }
    }
    let chunk = |id: &str, delta| json!({"id": id, "choices": [{"delta": delta}]});
    let opening = |id| chunk(id, json!({"role": "assistant", "content": ""}));
    let whole = |id| chunk(id, json!({"role": "assistant", "content": "One"}));
    let text = |id| chunk(id, json!({"content": "One"}));
    let end = |reason: &str| json!({"choices": [{"delta": {}, "finish_reason": reason}]});
    let (_, blocks) = Messages.reply(&mut Random::new(1));
    let (mut response, _) = Responses.reply(&mut Random::new(1));
    let incomplete = json!({"type": "response.incomplete", "response": response});
    response["output"][1]["status"] = "incomplete".into();
    for (protocol, events) in [
        (
            Chat,
            vec![
                opening("a"),
                text("a"),
                opening("b"),
                text("b"),
                end("stop"),
            ],
        ),
        (
            Chat,
            vec![text("a"), delta(json!({"content": 7})), end("stop")],
        ),
        (Chat, vec![whole("a"), opening("b"), text("b"), end("stop")]),
        (Chat, vec![opening("a"), text("a"), whole("b"), end("stop")]),
        (Chat, vec![text("a"), end("tool_calls")]),
        (Messages, [&blocks[..blocks.len() - 2], &blocks].concat()),
        (Responses, vec![incomplete]),
        (
            Responses,
            vec![json!({"type": "response.completed", "response": response})],
        ),
    ] {
        cases.push((protocol, framed(&events).into()));
    }
    let runs = cases.into_iter().map(async |(protocol, wire)| {
        let rig = protocol.client(&once(wire.clone()).await, json!({}));
        let wire = wire.escape_ascii();
        assert_eq!(rig.ask("Hi").await.unwrap().content, "Hi", "{wire}");
        assert_eq!(rig.requests(), 2, "{wire}");
    });
    futures::future::join_all(runs).await;
}

#[tokio::test]
async fn a_gateways_habits_change_neither_the_text_nor_the_count() {
    let chunk =
        |id: &str| json!({"id": id, "choices": [{"delta": {"role": "assistant", "content": id}}]});
    let usage = |count: u64| json!({"usage": {"prompt_tokens": count, "completion_tokens": count}});
    let end = json!({"choices": [{"finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}]});
    let events = framed(&[chunk("a"), chunk("b"), end, usage(5), usage(0)]);
    let wire = format!("event: ping\ndata: alive\n\n{events}");
    let reply = Chat.ask(vec![wire.into()]).await.unwrap();
    assert_eq!((&*reply.content, reply.truncated), ("ab", true));
    assert_eq!(reply.usage.unwrap().output_tokens, 5);
}

#[tokio::test]
async fn an_endless_stream_is_ended_by_its_size() {
    let text = "x".repeat(1 << 20);
    for piece in [
        framed(&[delta(json!({"content": text}))]),
        format!("data: {text}"),
    ] {
        let endless = move || stream::repeat(piece.clone()).map(Ok::<_, Infallible>);
        let server = Server::answering(move |_| Body::from_stream(endless())).await;
        let failure = Chat.client(&server, json!({})).ask("Hi").await.unwrap_err();
        assert!(failure.message.contains("16 MiB"), "{failure}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_silence_idling_or_the_users_timeout_cuts_a_reply() {
    // The paused clock leaps to the next timer whenever the sockets are waited for.
    tokio::spawn(async {
        loop {
            sleep(Duration::from_secs(1)).await;
        }
    });
    let word = framed(&[delta(json!({"content": "a"}))]);
    let end = framed(&[json!({"choices": [{"finish_reason": "stop"}]})]);
    for (piece, gap, parameters, failure) in [
        (word.as_str(), 500, json!({}), None),
        (&word, 700, json!({"timeout": 9000}), None),
        (&word, 700, json!({}), Some("nothing came for 600 s")),
        (
            ": ping\n\n",
            500,
            json!({}),
            Some("no part of an answer came"),
        ),
        (
            &word,
            50,
            json!({"timeout": 200}),
            Some("timed out after 200 s"),
        ),
    ] {
        let chunks = [vec![piece.to_owned(); 10], vec![end.clone()]].concat();
        let slowly = move |chunk| async move {
            sleep(Duration::from_secs(gap)).await;
            Ok::<_, Infallible>(chunk)
        };
        let server = Server::answering(move |_| {
            Body::from_stream(stream::iter(chunks.clone()).then(slowly))
        })
        .await;
        let rig = Chat.client(&server, parameters);
        match failure {
            None => {
                assert_eq!(rig.ask("Hi").await.unwrap().content, "a".repeat(10));
                assert_eq!(rig.0.pieces(), 10);
            }
            Some(words) => {
                let failure = rig.0.health_check("a").await.unwrap_err();
                assert_eq!(failure.reason, Reason::Timeout);
                assert!(failure.message.contains(words), "{failure}");
            }
        }
    }
}

#[tokio::test]
async fn thinking_chunks_that_give_way_to_text_are_reasoning() {
    let thinking = |text| {
        delta(
            json!({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": text}]}]}),
        )
    };
    let text = |text| delta(json!({"content": text}));
    let end = json!({"choices": [{"finish_reason": "stop"}]});
    let wire = framed(&[
        text(""),
        thinking("H"),
        thinking("m."),
        text("Par"),
        text("is."),
        end,
    ]);
    let reply = Chat.ask(vec![wire.into()]).await.unwrap();
    assert_eq!(
        (reply.reasoning.unwrap(), reply.content),
        ("Hm.".into(), "Paris.".into())
    );
}
