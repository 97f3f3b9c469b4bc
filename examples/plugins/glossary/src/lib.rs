use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{Column, Grant, Metadata, MetadataError, Plugin, Result, Row, read_file};

/// Lists the terms of a glossary that a text uses. The job grants a folder as `glossary`, which holds
/// `terms.txt`, one term a line, and may hold `VERSION`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Glossary {
    source: String,
    /// Each as it is written, and as it is searched for.
    #[serde(skip)]
    terms: Vec<(String, String)>,
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

impl Plugin for Glossary {
    const COLUMN_TYPE: &str = "glossary";
    const GRANTS: &[Grant] = &[Grant::Folder("glossary")];
    type Input = Input;
    type Output = Vec<String>;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_batch().input("text", &self.source))
    }

    // ANCHOR: set_up
    fn set_up(&mut self) -> Result<()> {
        let text = String::from_utf8(read_file("/glossary/terms.txt")?)?;
        let lines = text.trim_start_matches('\u{feff}').lines();
        let terms = lines.map(str::trim).filter(|term| !term.is_empty());
        self.terms = terms.map(|term| (term.into(), as_words(term))).collect();
        Ok(())
    }
    // ANCHOR_END: set_up

    // ANCHOR: metadata
    /// A glossary without a version still works, so the run need not stop for it.
    fn scheduling_metadata(&self) -> Result<Option<Metadata>, MetadataError> {
        let version = read_file("/glossary/VERSION").map_err(|error| {
            MetadataError::new("no_version", "the glossary has no version")
                .diagnostic(error.to_string())
                .fall_back_to(Metadata::default())
        })?;
        Ok(Some(Metadata::Local {
            resource: format!("glossary-{}", String::from_utf8_lossy(&version).trim()),
            weight: 1,
        }))
    }
    // ANCHOR_END: metadata

    fn generate(&self, input: Input, _: &Row) -> Result<Vec<String>> {
        let text = as_words(&input.text);
        let used = self.terms.iter().filter(|(_, words)| text.contains(words));
        Ok(used.map(|(term, _)| term.clone()).collect())
    }
}

warpline_sdk::export!(Glossary);

/// Lower-case words with a space on each side, so that a term matches only whole words.
fn as_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    format!(" {} ", words.join(" ").to_lowercase())
}

#[cfg(test)]
mod tests {
    use warpline_sdk::json;
    use warpline_sdk::testing::Script;

    use super::Glossary;

    #[test]
    fn terms_match_whole_words_in_any_case() {
        let outcome = Script::new()
            .file("/glossary/terms.txt", "Disc brake\n\nrim\n")
            .run::<Glossary>(
                json!({"source": "note"}),
                json!({"note": "Trim the disc-brake hose."}),
            );
        assert_eq!(outcome.value.unwrap(), json!(["Disc brake"]));
    }
}
