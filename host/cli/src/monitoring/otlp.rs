//! Reads the standard variables that turn OTLP on. The exporters read the rest themselves.

use anyhow::bail;

/// Whether the environment asks for a signal, `METRICS` or `TRACES`.
pub(super) fn wanted(signal: &str) -> anyhow::Result<bool> {
    wanted_by(signal, |name| std::env::var(name).ok())
}

fn wanted_by(signal: &str, environment: impl Fn(&str) -> Option<String>) -> anyhow::Result<bool> {
    let variable = |name: String| {
        let value = environment(&name)?.trim().to_lowercase();
        (!value.is_empty()).then_some((name, value))
    };
    let otlp = |setting: &str| {
        variable(format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"))
            .or_else(|| variable(format!("OTEL_EXPORTER_OTLP_{setting}")))
    };
    let disabled = variable("OTEL_SDK_DISABLED".into()).is_some_and(|(_, value)| value == "true");
    let asked = match variable(format!("OTEL_{signal}_EXPORTER")) {
        Some((_, exporters)) => exporters
            .split(',')
            .any(|exporter| exporter.trim() == "otlp"),
        None => otlp("ENDPOINT").is_some(),
    };
    match otlp("PROTOCOL") {
        _ if disabled || !asked => Ok(false),
        Some((name, protocol)) if protocol != "http/protobuf" => {
            bail!(
                "{name} is `{protocol}`, and warpline speaks only `http/protobuf`; a collector takes that on port 4318"
            )
        }
        _ => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn traces(variables: &[&str]) -> anyhow::Result<bool> {
        wanted_by("TRACES", |name| {
            variables
                .iter()
                .find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        })
    }

    #[test]
    fn a_signal_is_exported_only_when_the_environment_asks() {
        let endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318";
        for (variables, expected) in [
            (&[][..], false),
            (
                &[
                    "OTEL_SERVICE_NAME=nightly",
                    "OTEL_EXPORTER_OTLP_PROTOCOL=grpc",
                ],
                false,
            ),
            (&["OTEL_EXPORTER_OTLP_ENDPOINT="], false),
            (
                &["OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=http://127.0.0.1:4318"],
                false,
            ),
            (&[endpoint, "OTEL_TRACES_EXPORTER=none"], false),
            (&[endpoint, "OTEL_SDK_DISABLED=TRUE"], false),
            (&[endpoint], true),
            (&["OTEL_TRACES_EXPORTER=console, OTLP"], true),
        ] {
            assert_eq!(traces(variables).unwrap(), expected, "{variables:?}");
        }
        let refused = traces(&[endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"]).unwrap_err();
        assert!(
            refused
                .to_string()
                .contains("OTEL_EXPORTER_OTLP_PROTOCOL is `grpc`")
        );
    }
}
