use serde::Serialize;

use crate::{Embeddings, Result, host};

/// The row being generated. Calls are made on its behalf.
pub struct Row(pub(crate) host::Row);

impl Row {
    /// The row's place in the dataset, from 0.
    pub fn number(&self) -> u64 {
        self.0.number()
    }

    /// Seed any randomness from this, so that one run seed always gives the same rows.
    pub fn seed(&self) -> u64 {
        self.0.seed()
    }

    /// The date that the run recorded, as `2026-03-01`. Use it for "today".
    pub fn date(&self) -> String {
        self.0.date()
    }

    /// Sets a side column that [`Column::side_column`](crate::Column::side_column) declared.
    pub fn set_side_column(&self, name: &str, value: impl Serialize) -> Result<()> {
        self.0
            .set_side_column(name, &serde_json::to_string(&value)?);
        Ok(())
    }

    /// Asks an embedding model for one vector for each text, without waiting.
    pub fn embed<S: AsRef<str>>(&self, alias: &str, texts: &[S]) -> Embeddings {
        Embeddings(host::embed(&self.0, alias, texts.iter().map(S::as_ref)))
    }

    /// Gives the row its result, in [`Plugin::generate_batch`](crate::Plugin::generate_batch).
    pub fn finish<T: Serialize>(self, result: Result<T>) {
        match result.and_then(|value| Ok(serde_json::to_string(&value)?)) {
            Ok(value) => self.0.finish(&value),
            Err(error) => host::fail(&self.0, error),
        }
    }
}
