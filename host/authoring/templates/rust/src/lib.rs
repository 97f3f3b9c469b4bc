use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Chat, Column, Error, Plugin, Result, Row};

/// Rewrites a text in another tone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Rewrite {
    /// The column to rewrite.
    source: String,
    model_alias: String,
    tone: String,
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

impl Plugin for Rewrite {
    const COLUMN_TYPE: &str = "my-plugin";
    const VERSION: Option<&str> = Some(env!("CARGO_PKG_VERSION"));
    type Input = Input;
    type Output = String;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_cell()
            .input("text", &self.source)
            .model(&self.model_alias))
    }

    fn generate(&self, input: Input, row: &Row) -> Result<String> {
        if input.text.trim().is_empty() {
            return Err(Error::new("there is no text to rewrite"));
        }
        Chat::new(&self.model_alias)
            .system(format!("Rewrite the text in a {} tone.", self.tone))
            .user(input.text)
            .send(row)
            .text()
    }
}

warpline_sdk::export!(Rewrite);

#[cfg(test)]
mod tests {
    use warpline_sdk::json;
    use warpline_sdk::testing::Script;

    use super::Rewrite;

    #[test]
    fn the_model_gets_the_tone_and_the_text() {
        let outcome = Script::new().reply("Sorry, no.").run::<Rewrite>(
            json!({"source": "note", "model_alias": "writer", "tone": "kind"}),
            json!({"note": "No."}),
        );
        assert_eq!(outcome.value.unwrap(), "Sorry, no.");
        assert_eq!(outcome.prompts, ["Rewrite the text in a kind tone.\nNo."]);
    }
}
