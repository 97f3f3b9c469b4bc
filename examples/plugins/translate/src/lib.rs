use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Chat, Column, Metadata, MetadataError, Plugin, Result, Row};

/// Translates a column into several languages at once.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Translate {
    source: String,
    languages: Vec<String>,
    model_alias: String,
    /// Tried only where the first model fails.
    backup_alias: Option<String>,
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

impl Plugin for Translate {
    const COLUMN_TYPE: &str = "translate";
    type Input = Input;
    type Output = BTreeMap<String, String>;

    fn describe(&self) -> Result<Column> {
        let column = Column::by_cell()
            .input("text", &self.source)
            .model(&self.model_alias);
        Ok(match &self.backup_alias {
            Some(backup) => column.model(backup),
            None => column,
        })
    }

    // ANCHOR: metadata
    /// The backup is declared but seldom called, so the main model describes this column best.
    fn scheduling_metadata(&self) -> Result<Option<Metadata>, MetadataError> {
        Ok(Some(Metadata::Model {
            aliases: vec![self.model_alias.clone()],
        }))
    }
    // ANCHOR_END: metadata

    // ANCHOR: concurrent
    fn generate(&self, input: Input, row: &Row) -> Result<Self::Output> {
        let send = |alias: &str, language: &str| {
            Chat::new(alias)
                .system(format!("Translate into {language}. Send nothing else."))
                .user(&input.text)
                .send(row)
        };
        // Every call is sent before any reply is read, so they run at once.
        let replies: Vec<_> = (self.languages.iter())
            .map(|language| (language, send(&self.model_alias, language)))
            .collect();
        let mut translations = BTreeMap::new();
        for (language, reply) in replies {
            let text = match (reply.text(), &self.backup_alias) {
                (Err(_), Some(backup)) => send(backup, language).text(),
                (text, _) => text,
            };
            translations.insert(language.clone(), text?);
        }
        Ok(translations)
    }
    // ANCHOR_END: concurrent
}

warpline_sdk::export!(Translate);

#[cfg(test)]
mod tests {
    use warpline_sdk::testing::Script;
    use warpline_sdk::{Error, json};

    use super::Translate;

    #[test]
    fn the_backup_takes_only_the_language_that_failed() {
        let config = json!({
            "source": "en", "languages": ["Dutch", "French"], "model_alias": "a", "backup_alias": "b",
        });
        let outcome = Script::new()
            .failure("rejected", Error::new("filtered"))
            .reply("Bonjour")
            .reply("Hallo")
            .run::<Translate>(config, json!({"en": "Hello"}));
        let expected = json!({"Dutch": "Hallo", "French": "Bonjour"});
        assert_eq!(outcome.value.unwrap(), expected);
    }
}
