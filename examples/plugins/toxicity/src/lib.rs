use schemars::JsonSchema;
use serde::Deserialize;
use warpline_sdk::{
    Column, Error, HttpRequest, Metadata, MetadataError, Plugin, Result, Row, json,
};

/// Scores a column with a classifier of your own, which takes `{"model", "text"}` and answers
/// `{"score"}`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Toxicity {
    source: String,
    /// The classifier's address. The job must grant its host.
    url: String,
    /// The classifier's version.
    model: String,
}

#[derive(Deserialize)]
struct Input {
    text: String,
}

#[derive(Deserialize)]
struct Verdict {
    score: f64,
}

impl Plugin for Toxicity {
    const COLUMN_TYPE: &str = "toxicity";
    type Input = Input;
    type Output = f64;

    fn describe(&self) -> Result<Column> {
        Ok(Column::by_cell().input("text", &self.source))
    }

    // ANCHOR: metadata
    /// The classifier is none of the job's models, so only the plugin can name it.
    fn scheduling_metadata(&self) -> Result<Option<Metadata>, MetadataError> {
        Ok(Some(Metadata::CustomModel {
            namespace: "toxicity".into(),
            resource: "classifier".into(),
            version: self.model.clone(),
            weight: 1,
        }))
    }
    // ANCHOR_END: metadata

    // ANCHOR: http
    fn generate(&self, input: Input, row: &Row) -> Result<f64> {
        let response = HttpRequest::new("POST", &self.url)
            .json(&json!({"model": self.model, "text": input.text}))
            .send(row);
        match response.status()? {
            200 => Ok(response.json::<Verdict>()?.score),
            500.. => Err(Error::retryable("the classifier is not available")),
            status => Err(Error::new(format!("the classifier answered {status}"))),
        }
    }
    // ANCHOR_END: http
}

warpline_sdk::export!(Toxicity);

#[cfg(test)]
mod tests {
    use warpline_sdk::json;
    use warpline_sdk::testing::Script;

    use super::Toxicity;

    #[test]
    fn a_score_is_read_and_an_outage_is_retryable() {
        let score = |script: Script| {
            let config = json!({"source": "post", "url": "http://classifier.test", "model": "v2"});
            script.run::<Toxicity>(config, json!({"post": "Hi"})).value
        };
        let answered = Script::new().response(200, r#"{"score": 0.25}"#);
        assert_eq!(score(answered).unwrap(), 0.25);
        let down = Script::new().response(503, "");
        assert!(score(down).unwrap_err().is_retryable());
    }
}
