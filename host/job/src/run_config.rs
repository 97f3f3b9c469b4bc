//! The run configuration file.

use serde_json::{Map, Value};
use warpline_core::config::{RequestAdmissionSettings, RunConfig};
use warpline_core::{Problem, Step, decode};

use crate::document::Document;
use crate::error::{Faults, JobError};

const ADMISSION: &str = "request_admission";
const RETIRED_ADMISSION: &str = "throttle";
/// Each retired key, and today's.
const RENAMED: [(&str, Option<&str>); 6] = [
    ("reduce_factor", Some("multiplicative_decrease_factor")),
    ("additive_increase", Some("additive_increase_step")),
    ("success_window", Some("successes_until_increase")),
    ("cooldown_seconds", Some("cooldown_seconds")),
    ("rampup_seconds", Some("startup_ramp_seconds")),
    ("ceiling_overshoot", None),
];
const DAY_SECONDS: f64 = 86_400.0;

pub(crate) fn read(document: &Document, warnings: &mut Vec<String>) -> Result<RunConfig, JobError> {
    let mut keys = decode::<Option<Map<String, Value>>>(document.value())
        .map_err(|problem| document.locate(problem))?
        .unwrap_or_default();
    let retired = keys
        .shift_remove(RETIRED_ADMISSION)
        .filter(|settings| !settings.is_null());
    if let Some(retired) = &retired {
        translate(retired, &mut keys, warnings)
            .map_err(|problem| document.locate(problem.at(RETIRED_ADMISSION)))?;
    }
    let locate = |mut problem: Problem| {
        if retired.is_some() {
            use_retired_names(&mut problem.path);
        }
        document.locate(problem)
    };
    let config: RunConfig = decode(&keys.into()).map_err(locate)?;
    let mut faults = Faults::default();
    out_of_range(&config).for_each(|problem| faults.add(locate(problem)));
    faults.check()?;
    Ok(config)
}

fn translate(
    retired: &Value,
    keys: &mut Map<String, Value>,
    warnings: &mut Vec<String>,
) -> Result<(), Problem> {
    if keys
        .get(ADMISSION)
        .is_some_and(|settings| !settings.is_null())
    {
        return Err(
            Problem::new(format!("`{ADMISSION}` replaces it, and is given too"))
                .fix(format!("remove `{RETIRED_ADMISSION}`")),
        );
    }
    let mut settings = Map::new();
    let mut ignored = String::new();
    for (key, value) in decode::<Map<String, Value>>(retired)? {
        match RENAMED.iter().find(|(old, _)| *old == key) {
            Some((_, Some(new))) => drop(settings.insert((*new).into(), value)),
            Some((_, None)) => ignored = format!("; `{key}` has no effect"),
            None => {
                return Err(
                    Problem::unknown("key", &key, RENAMED.map(|(old, _)| old)).at(key.as_str())
                );
            }
        }
    }
    let settings = Value::Object(settings);
    warnings.push(format!(
        "`{RETIRED_ADMISSION}` is retired, and is read as `{ADMISSION}: {settings}`{ignored}"
    ));
    keys.insert(ADMISSION.into(), settings);
    Ok(())
}

fn use_retired_names(path: &mut [Step]) {
    if let [Step::Key(section), Step::Key(key)] = path
        && let Some((old, _)) = RENAMED.iter().find(|(_, new)| *new == Some(key))
    {
        (*section, *key) = (RETIRED_ADMISSION.into(), (*old).into());
    }
}

fn out_of_range(config: &RunConfig) -> impl Iterator<Item = Problem> {
    let check = |key: &str, fits: bool, range: &str| {
        (!fits).then(|| {
            Problem::new("it is out of range")
                .fix(format!("use {range}"))
                .at(key)
        })
    };
    let at_least_one = |key, count: u32| check(key, count >= 1, "a whole number from 1");
    let duration = |key, seconds: f64| {
        check(
            key,
            seconds > 0.0 && seconds <= DAY_SECONDS,
            "more than 0 seconds and at most a day",
        )
    };
    let RequestAdmissionSettings {
        multiplicative_decrease_factor: factor,
        additive_increase_step,
        successes_until_increase,
        cooldown_seconds,
        startup_ramp_seconds: ramp,
    } = config.request_admission.unwrap_or_default();
    let admission = [
        check(
            "multiplicative_decrease_factor",
            factor > 0.0 && factor < 1.0,
            "a number above 0 and below 1",
        ),
        at_least_one("additive_increase_step", additive_increase_step),
        at_least_one("successes_until_increase", successes_until_increase),
        duration("cooldown_seconds", cooldown_seconds),
        check(
            "startup_ramp_seconds",
            (0.0..=DAY_SECONDS).contains(&ramp),
            "from 0 seconds to a day",
        ),
    ];
    let share = |key, share: f64| check(key, (0.0..=1.0).contains(&share), "a share from 0 to 1");
    let run = [
        share("max_lost_share", config.max_lost_share),
        share("shutdown_error_rate", config.shutdown_error_rate),
        at_least_one("shutdown_error_window", config.shutdown_error_window),
        duration("progress_interval", config.progress_interval),
        check(
            "otel_metrics_port",
            config.otel_metrics_port != Some(0),
            "a port from 1 to 65535, or null for none",
        ),
    ];
    run.into_iter().flatten().chain(
        admission
            .into_iter()
            .flatten()
            .map(|problem| problem.at(ADMISSION)),
    )
}
