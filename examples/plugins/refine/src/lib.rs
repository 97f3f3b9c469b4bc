use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Chat, Column, Plugin, Result, Row};

/// Drafts an answer, then has it critiqued and revised until the critic approves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Refine {
    /// The column to answer.
    source: String,
    /// What to write, and what a good answer is like.
    instructions: String,
    /// The model that writes.
    model_alias: String,
    /// The model that critiques: the writer, unless set.
    critic_alias: Option<String>,
    /// The most revisions of one answer.
    #[serde(default = "two")]
    max_revisions: u8,
}

fn two() -> u8 {
    2
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Critique {
    /// The one change that would help most.
    #[schemars(length(max = 200))]
    advice: String,
    approved: bool,
}

impl Plugin for Refine {
    const COLUMN_TYPE: &str = "refine";
    type Input = Input;
    type Output = String;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_cell()
            .input("text", &self.source)
            .model(&self.model_alias)
            .model(self.critic())
            .side_column::<Vec<String>>("critiques"))
    }

    fn generate(&self, input: Input, row: &Row) -> Result<String> {
        let mut writer = Chat::new(&self.model_alias)
            .system(&self.instructions)
            .user(&input.text);
        let mut draft = writer.send(row).text()?;
        let mut critiques = Vec::new();
        for _ in 0..self.max_revisions {
            let critique = self.critique(&input.text, &draft, row)?;
            if critique.approved {
                break;
            }
            let request = format!("Revise it, and send only the new text. {}", critique.advice);
            writer = writer.assistant(draft).user(request);
            draft = writer.send(row).text()?;
            critiques.push(critique.advice);
        }
        row.set_side_column("critiques", critiques)?;
        Ok(draft)
    }
}

warpline_sdk::export!(Refine);

impl Refine {
    fn critic(&self) -> &str {
        self.critic_alias.as_ref().unwrap_or(&self.model_alias)
    }

    fn critique(&self, text: &str, draft: &str, row: &Row) -> Result<Critique> {
        let brief = &self.instructions;
        Chat::new(self.critic())
            .system(
                "Review the draft against its brief. Answer in JSON: `advice`, one short sentence, \
                 and `approved`, true if the draft needs no change.",
            )
            .user(format!("Brief: {brief}\n\nInput: {text}\n\nDraft: {draft}"))
            .answer_as::<Critique>()
            .send(row)
            .json()
    }
}

// ANCHOR: test
#[cfg(test)]
mod tests {
    use warpline_sdk::json;
    use warpline_sdk::testing::Script;

    use super::Refine;

    #[test]
    fn a_draft_is_revised_until_the_critic_approves() {
        let outcome = Script::new()
            .reply("No.")
            .reply(json!({"advice": "Be kind.", "approved": false}))
            .reply("Sorry, no.")
            .reply(json!({"advice": "", "approved": true}))
            .run::<Refine>(
                json!({"source": "ticket", "instructions": "Reply.", "model_alias": "writer"}),
                json!({"ticket": "Can I return it?"}),
            );
        assert_eq!(outcome.value.unwrap(), "Sorry, no.");
        assert_eq!(outcome.side_columns["critiques"], json!(["Be kind."]));
        assert!(outcome.prompts[2].ends_with("Be kind."));
    }
}
// ANCHOR_END: test
