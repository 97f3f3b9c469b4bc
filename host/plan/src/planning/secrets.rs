//! The parts of a job that may hold credentials, which must not be stored beside a dataset.

use serde_json::Value;
use warpline_config::forget_secrets_and_queries;

use crate::{Catalog, column};

/// Empties all that may be a credential in the `job` that is stored. That includes plugins'
/// settings and the queries of addresses, which can also decide rows.
pub(super) fn forget_possible_secrets(job: &mut Value, catalog: &dyn Catalog) {
    job.pointer_mut("/seed_config/source")
        .map(forget_secrets_and_queries);
    for model in items(job, "model_configs") {
        (model.pointer_mut("/inference_parameters/extra_body")).map(forget_secrets_and_queries);
    }
    for plugin in items(job, "plugins") {
        plugin.get_mut("ref").map(forget_secrets_and_queries);
    }
    let built_in = catalog.column_types();
    for column in column::entries_mut(job) {
        let column_type = column["column_type"].as_str().unwrap_or_default().trim();
        let mut names = built_in.iter().map(|known| known.name());
        if names.any(|name| name.eq_ignore_ascii_case(column_type)) {
            column
                .get_mut("validator_params")
                .map(forget_secrets_and_queries);
        } else {
            forget_secrets_and_queries(column);
        }
    }
}

fn items<'a>(job: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> {
    let items = job.get_mut(list).and_then(Value::as_array_mut);
    items.into_iter().flatten()
}
