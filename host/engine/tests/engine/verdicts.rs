//! Each verdict comes from a run that is starved at its layer, and following its advice helps.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use warpline_core::{BoxFuture, Failure, RunInfo};
use warpline_engine::Control;
use warpline_engine::lab::{self, PolicyKind, RowSink, Segment};
use warpline_telemetry::{LimitedBy, Verdict};

use crate::support::Simulation;

fn one_column(cap: u32, script: Value) -> Simulation {
    Simulation::new()
        .model("a", cap, script)
        .ask("x", "a", "id")
}

/// It takes this long for each row group.
struct Disk(Duration);

impl RowSink for Disk {
    fn write(self: Arc<Self>, _: Segment) -> BoxFuture<'static, Result<(), Failure>> {
        tokio::time::sleep(self.0).map(Ok).boxed()
    }
}

struct Case {
    simulation: Simulation,
    disk: Duration,
    seconds: f64,
    verdict: Verdict,
}

impl Case {
    async fn of(simulation: Simulation) -> Self {
        Self::on_disk(simulation, Duration::ZERO).await
    }

    async fn on_disk(simulation: Simulation, disk: Duration) -> Self {
        let pipeline = simulation.plan(&simulation.engine()).unwrap();
        let run = RunInfo {
            rows: 240,
            ..RunInfo::default()
        };
        let outcome = lab::run_into(&pipeline, run, Arc::new(Disk(disk)), &Control::default())
            .await
            .unwrap();
        assert_eq!((outcome.stop, outcome.aggregates.rows_written), (None, 240));
        Self {
            simulation,
            disk,
            seconds: outcome.aggregates.seconds,
            verdict: outcome.verdict,
        }
    }

    #[track_caller]
    fn says(self, limited_by: LimitedBy, words: &str) -> Self {
        assert_eq!(self.verdict.limited_by, limited_by, "{:#?}", self.verdict);
        assert!(self.verdict.to_string().contains(words), "{}", self.verdict);
        self
    }

    /// Gives `value` to whichever setting the verdict names.
    async fn gains_from_its_setting(self, value: u32) {
        let setting = self.verdict.setting.expect("a setting");
        self.gains_from(|simulation| match setting {
            "max_parallel_requests" => {
                simulation.models[0]["inference_parameters"][setting] = value.into()
            }
            _ => simulation.run_config[setting] = value.into(),
        })
        .await;
    }

    async fn gains_from(mut self, change: impl FnOnce(&mut Simulation)) {
        change(&mut self.simulation);
        let after = Self::on_disk(self.simulation, self.disk).await.seconds;
        assert!(
            after < 0.6 * self.seconds,
            "from {} s to {after} s, after: {}",
            self.seconds,
            self.verdict
        );
    }
}

#[tokio::test(start_paused = true)]
async fn delays_before_retries_are_not_local_work_though_other_calls_succeed() {
    let script =
        json!({"latency": 0.01, "spread": 0.5, "replies": [{"share": 0.2, "status": 500}]});
    let simulation = Simulation::new().model("a", 8, script).ask("x", "a", "id");
    let case = Case::of(simulation).await;
    assert!(
        case.verdict.shares[&LimitedBy::Dependency] < 0.05,
        "{:#?}",
        case.verdict
    );
}

#[tokio::test(start_paused = true)]
async fn slow_local_inputs_are_a_dependency() {
    let slow = json!({"name": "slow", "column_type": "steps", "seconds": 1});
    let simulation = Simulation::new()
        .model("a", 64, json!({"latency": 1}))
        .column(slow)
        .ask("x", "a", "slow");
    let case = Case::of(simulation)
        .await
        .says(LimitedBy::Dependency, "mostly in `slow`");
    case.gains_from_its_setting(32).await;
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_no_share_may_take_is_the_ready_queue() {
    let two_models = one_column(64, json!({"latency": 1}))
        .model("b", 64, json!({"latency": 1}))
        .ask("y", "b", "id");
    let mut simulation = two_models.configured(json!({"max_in_flight_tasks": 3}));
    simulation.overrides.policy = Some(PolicyKind::StrictFair);
    Case::of(simulation)
        .await
        .says(LimitedBy::ReadyQueue, "fair share")
        .gains_from_its_setting(32)
        .await;
}

#[tokio::test(start_paused = true)]
async fn slots_window_memory_and_local_workers_are_scheduler_admission() {
    let model = || one_column(64, json!({"latency": 1}));
    let plugin =
        json!({"name": "x", "column_type": "steps", "models": ["a"], "sandbox_memory": 4 << 20});
    let hungry = Simulation::new()
        .model("a", 64, json!({"latency": 1}))
        .column(plugin);
    let local =
        Simulation::new().column(json!({"name": "x", "column_type": "steps", "seconds": 1}));
    for (simulation, words) in [
        (
            model().configured(json!({"max_in_flight_tasks": 4})),
            "`max_in_flight_tasks` (now 4)",
        ),
        (
            model().configured(json!({"max_in_flight_tasks": 16, "buffer_size": 50})),
            "every task slot",
        ),
        (
            model().configured(json!({"buffer_size": 5, "max_concurrent_row_groups": 1})),
            "no further rows could be started",
        ),
        (
            hungry.configured(json!({"sandbox_memory_mb": 8})),
            "sandbox memory",
        ),
        (local, "local work, mostly in `x`"),
    ] {
        Case::of(simulation)
            .await
            .says(LimitedBy::SchedulerAdmission, words)
            .gains_from_its_setting(64)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_full_endpoint_is_request_admission_wherever_its_work_waits() {
    for policy in [PolicyKind::ProviderAware, PolicyKind::StrictFair] {
        let mut simulation = one_column(4, json!({"latency": 1}))
            .configured(json!({"max_in_flight_tasks": 32, "buffer_size": 20}));
        simulation.overrides.policy = Some(policy);
        let words = "Limited by your cap of 4: test/a sat at that cap for 100% of the run and never refused a call. Raise `max_parallel_requests` for `a`.";
        Case::of(simulation)
            .await
            .says(LimitedBy::RequestAdmission, words)
            .gains_from_its_setting(16)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_full_endpoints_the_tighter_is_named() {
    let judge = Simulation::new().model("judge", 2, json!({"latency": 1}));
    let simulation = judge
        .model("writer", 4, json!({"latency": 1}))
        .ask("x", "writer", "id")
        .ask("y", "judge", "x");
    Case::of(simulation)
        .await
        .says(LimitedBy::RequestAdmission, "test/judge")
        .gains_from_its_setting(8)
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_providers_own_limits_are_not_put_down_to_the_cap() {
    for (limit, words) in [
        ("slots", "held to about 5 requests at once"),
        ("requests_per_second", "paced to its rate limit"),
    ] {
        let case = Case::of(one_column(64, json!({"latency": 1, limit: 5})))
            .await
            .says(LimitedBy::RequestAdmission, words);
        assert_eq!(case.verdict.setting, None);
        case.gains_from(|simulation| simulation.scripts["a"][limit] = 50.into())
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_a_cooldown_that_another_model_avoids() {
    let simulation = one_column(64, json!({"latency": 1, "outages": [{"to": 30}]})).model(
        "b",
        64,
        json!({"latency": 1}),
    );
    let case = Case::of(simulation)
        .await
        .says(LimitedBy::ProviderCooldown, "another model");
    assert_eq!(case.verdict.setting, None);
    case.gains_from(|simulation| simulation.columns[1]["model_alias"] = "b".into())
        .await;
}

#[tokio::test(start_paused = true)]
async fn repeated_pauses_are_a_cooldown_that_a_lower_cap_avoids() {
    let tuning = json!({"request_admission": {"successes_until_increase": 5}});
    let mut simulation = one_column(64, json!({"latency": 0.1, "slots": 8})).configured(tuning);
    simulation.overrides.algorithm = Some(lab::RequestAlgorithm::PlainAimd);
    Case::of(simulation)
        .await
        .says(LimitedBy::ProviderCooldown, "Lower `max_parallel_requests`")
        .gains_from_its_setting(8)
        .await;
}

#[tokio::test(start_paused = true)]
async fn with_room_to_spare_the_time_is_the_models_own() {
    let case = Case::of(one_column(500, json!({"latency": 9})))
        .await
        .says(LimitedBy::ProviderExecution, "test/a took 9.00 s a call");
    assert_eq!(case.verdict.setting, None);
    case.gains_from(|simulation| simulation.scripts["a"]["latency"] = 1.into())
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_slow_disk_is_completion() {
    let simulation = one_column(8, json!({"latency": 0.1})).configured(json!({"buffer_size": 5}));
    let case = Case::on_disk(simulation, Duration::from_secs(5))
        .await
        .says(LimitedBy::Completion, "waited to be written");
    case.gains_from_its_setting(100).await;
}
