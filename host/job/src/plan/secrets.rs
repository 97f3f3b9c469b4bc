//! Credentials in the free-form parts of a job, which must not be stored beside a dataset.

use serde_json::Value;
use url::Url;

/// Each also counts after a prefix, as in `x-api-key`. `token` does not: `eos_token` is no secret.
const SECRET_NAMES: [&str; 12] = [
    "access_key",
    "access_token",
    "api_key",
    "api_token",
    "apikey",
    "auth_token",
    "authorization",
    "hf_token",
    "password",
    "secret",
    "secret_key",
    "subscription_key",
];

/// Empties headers and the keys that hold credentials, and takes credentials out of addresses, at
/// any depth.
pub(super) fn forget_secrets(holder: &mut Value) {
    match holder {
        Value::Array(items) => items.iter_mut().for_each(forget_secrets),
        Value::Object(entries) => entries
            .iter_mut()
            .for_each(|(key, value)| forget_in(key, value)),
        _ => {}
    }
}

fn forget_in(key: &str, value: &mut Value) {
    let key = key.to_ascii_lowercase().replace('-', "_");
    match value {
        // A JSON Schema's properties may have any name.
        _ if key.contains("schema") || key == "properties" => {}
        // A gateway may take its key in a header of any name.
        Value::Object(entries) if key.contains("headers") || key == "authentication" => {
            entries.values_mut().for_each(|value| *value = Value::Null);
        }
        _ if names_secret(&key) => *value = Value::Null,
        Value::String(text) if key.starts_with("endpoint") => {
            if let Ok(url) = Url::parse(text)
                && (url.query().is_some() || url.authority().contains('@'))
            {
                *text = format!("{}{}", url.origin().ascii_serialization(), url.path());
            }
        }
        _ => forget_secrets(value),
    }
}

fn names_secret(key: &str) -> bool {
    let mut prefixes = SECRET_NAMES
        .iter()
        .filter_map(|name| key.strip_suffix(name));
    key == "token" || prefixes.any(|prefix| prefix.is_empty() || prefix.ends_with('_'))
}
