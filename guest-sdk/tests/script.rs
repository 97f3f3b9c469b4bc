use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::testing::Script;
use warpline_sdk::{Chat, Column, NoInput, Plugin, Result, Row, Tool, Trace, json};

#[derive(Deserialize, JsonSchema)]
struct Agent {
    #[serde(skip)]
    factor: i64,
}

#[derive(Deserialize, JsonSchema)]
struct Scale {
    n: i64,
}

impl Plugin for Agent {
    const COLUMN_TYPE: &str = "agent";
    type Input = NoInput;
    type Output = Trace;

    fn describe(&self) -> Result<Column> {
        let scale = Tool::new::<Scale>("scale", "Scales.");
        Ok(Column::by_cell().model("a").tool_alias("web").tool(scale))
    }

    fn set_up(&mut self) -> Result<()> {
        self.factor = 2;
        Ok(())
    }

    fn generate(&self, _: NoInput, row: &Row) -> Result<Trace> {
        let history = Trace(vec![json!({"role": "user", "content": "Hi"})]);
        let chat = Chat::new("a")
            .history(history)
            .image("photos/a.png")
            .user("Go.");
        let reply = chat.converse(row, |call| {
            Ok((self.factor * call.arguments::<Scale>()?.n).to_string())
        });
        reply?.trace()
    }
}

#[test]
fn a_conversation_takes_both_kinds_of_result_and_ends_in_a_trace() {
    let outcome = (Script::new().tool_call("scale", json!({"n": 21})))
        .tool_call("search", json!({}))
        .tool_result("found")
        .reply("Done.")
        .run::<Agent>(json!({}), json!({}));
    let trace = outcome.value.unwrap();
    let texts = [3, 5, 6].map(|message| &trace[message]["content"][0]["text"]);
    assert_eq!(texts, ["42", "found", "Done."]);
    assert_eq!(trace[1]["content"][0]["image_url"]["url"], "photos/a.png");
    assert_eq!(outcome.chats.len(), 3);
}
