use proptest::prelude::*;
use warpline_core::Reason;
use warpline_core::model::ChatReply;

fn reply(content: &str) -> ChatReply {
    ChatReply {
        content: content.into(),
        ..ChatReply::default()
    }
}

#[test]
fn reasoning_in_the_content_is_never_the_answer() {
    for (content, thought, answer) in [
        (
            "<think>\nElbe?\n</think>\n\nDanube",
            Some("Elbe?"),
            "Danube",
        ),
        (" <think>a </think> B", Some("a"), "B"),
        ("<think>\n\n</think>\n\nB", None, "B"),
        ("<think>a</think><think>b</think>C", Some("a\n\nb"), "C"),
        ("Elbe?\n</think>\n\nDanube", Some("Elbe?"), "Danube"),
        ("Elbe</think>Danube", Some("Elbe"), "Danube"),
        ("Elbe. </think> Danube", Some("Elbe."), "Danube"),
        ("So **4**</think>**4**", Some("So **4**"), "**4**"),
        ("[THINK]a[/THINK]B", Some("a"), "B"),
        (
            "<think>On `</think>`.</think>It is `</think>`.",
            Some("On `</think>`."),
            "It is `</think>`.",
        ),
        (
            "On <think> tags.\n</think>\nB",
            Some("On <think> tags."),
            "B",
        ),
        ("<think>```py\ndraft</think>B", Some("```py\ndraft"), "B"),
    ] {
        let reply = reply(content);
        assert_eq!(
            (reply.thought().as_deref(), reply.text()),
            (thought, Ok(answer)),
            "{content}"
        );
    }
}

#[test]
fn an_answer_may_speak_of_the_tags() {
    for content in [
        "Models end their reasoning with </think> and then answer.",
        "The closing tag is </think>",
        "They write <think>steps</think> first.",
        "Between <think> and </think>, they reason.",
        "`<think>` opens it, and `a</think>b` has the end.",
        "answer = text.split(\"</think>\")[-1]",
        "```\n<think>\nsteps\n</think>\n```",
        "{\"sample\": \"steps</think>Answer\"}",
    ] {
        let reply = reply(content);
        assert_eq!((reply.thought(), reply.text()), (None, Ok(content)));
    }
}

#[test]
fn a_thought_alone_or_without_a_clear_end_is_no_answer() {
    for (content, reason) in [
        ("<think>a</think>", Reason::ReasoningOnly),
        ("<think>never closed", Reason::ReasoningOnly),
        ("a\n</think>\n", Reason::ReasoningOnly),
        ("Sure.\n<think>\na\n</think>\nB", Reason::InvalidReply),
        ("a\n</think>\nb\n</think>\nc", Reason::InvalidReply),
        ("Perhaps the Elbe </think> The Danube", Reason::InvalidReply),
        ("```py\ndraft\n</think>\nB", Reason::InvalidReply),
        ("parts = text.split(\"</think>\\n\")", Reason::InvalidReply),
    ] {
        assert_eq!(
            reply(content).text().map_err(|failure| failure.reason),
            Err(reason),
            "{content}"
        );
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_answer_is_always_the_end_of_the_content(
        content in "(<think>|</think>|```|[`\"\n .aBé]){0,16}"
    ) {
        if let Ok(answer) = reply(&content).text() {
            prop_assert!(content.trim_end().ends_with(answer) && !answer.starts_with("<think>"));
        }
    }
}
