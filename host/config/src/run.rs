use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The run configuration. A capacity left `None` is derived from the job, and the capacity plan says how.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct RunConfig {
    pub buffer_size: Option<NonZeroU32>,
    pub max_concurrent_row_groups: Option<NonZeroU32>,
    pub max_in_flight_tasks: Option<NonZeroU32>,
    pub non_inference_max_parallel_workers: Option<NonZeroU32>,
    pub sandbox_memory_mb: Option<NonZeroU32>,
    pub max_conversation_restarts: u32,
    pub max_conversation_correction_steps: u32,
    /// The share of its rows that a dataset may lose to failures and still be a success.
    pub max_lost_share: f64,
    /// Under `--exact`, a root whose rows the steps have filtered so many times is given up.
    pub max_draws_per_root: NonZeroU32,
    pub disable_early_shutdown: bool,
    pub shutdown_error_rate: f64,
    pub shutdown_error_window: u32,
    /// A run in which nothing finishes for this long stops, and can be resumed.
    pub no_progress_timeout_seconds: Option<NonZeroU32>,
    pub preserve_dropped_columns: bool,
    pub jinja_rendering_engine: RenderingEngine,
    pub display_tui: Option<bool>,
    pub progress_interval: f64,
    pub async_trace: bool,
    pub write_scheduler_events: bool,
    pub otel_metrics_port: Option<u16>,
    pub request_admission: Option<RequestAdmissionSettings>,
}

impl RunConfig {
    /// `buffer_size`, or its default.
    pub fn rows_in_group(&self) -> NonZeroU32 {
        (self.buffer_size).unwrap_or(const { NonZeroU32::new(1000).unwrap() })
    }
}

impl Default for RunConfig {
    fn default() -> Self {
        Self {
            buffer_size: None,
            max_concurrent_row_groups: None,
            max_in_flight_tasks: None,
            non_inference_max_parallel_workers: None,
            sandbox_memory_mb: None,
            max_conversation_restarts: 5,
            max_conversation_correction_steps: 0,
            max_lost_share: 0.05,
            // Where 2 % pass, one root in 600 million needs more.
            max_draws_per_root: const { NonZeroU32::new(1000).unwrap() },
            disable_early_shutdown: false,
            shutdown_error_rate: 0.5,
            shutdown_error_window: 10,
            no_progress_timeout_seconds: None,
            preserve_dropped_columns: true,
            jinja_rendering_engine: RenderingEngine::Secure,
            display_tui: None,
            progress_interval: 5.0,
            async_trace: false,
            write_scheduler_events: false,
            otel_metrics_port: None,
            request_admission: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RenderingEngine {
    Secure,
    Native,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RequestAdmissionSettings {
    pub multiplicative_decrease_factor: f64,
    pub additive_increase_step: u32,
    pub successes_until_increase: u32,
    pub cooldown_seconds: f64,
    pub startup_ramp_seconds: f64,
}

impl Default for RequestAdmissionSettings {
    fn default() -> Self {
        Self {
            multiplicative_decrease_factor: 0.75,
            additive_increase_step: 1,
            successes_until_increase: 25,
            cooldown_seconds: 2.0,
            startup_ramp_seconds: 0.0,
        }
    }
}
