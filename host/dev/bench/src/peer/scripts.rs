//! The jobs that are run from a Python script, which is `python/bench/script.py`.

use clap::ValueEnum;
use serde_json::json;

use crate::scenario::{Model, Scenario, Workload};

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Script {
    /// Two rows
    Start,
    /// A chain of four calls on one model
    Narrow,
    /// 1,024 requests at once
    Fleet,
    /// A custom column that makes two calls of 0.2 s for each row, at a cap of 256
    TwoCalls,
    /// A custom column that does next to nothing, for 100,000 rows
    Callback,
}

impl Script {
    pub(super) fn workload(self) -> Workload {
        let model = Model {
            name: "a",
            cap: 256,
            script: json!({"latency": 0.2}),
        };
        let custom = |name, calls| json!({"name": name, "column_type": "custom", "calls": calls});
        match self {
            Self::Start => Scenario::Start.workload(),
            Self::Narrow => Scenario::Narrow.workload(),
            Self::Fleet => Scenario::Fleet.workload(),
            Self::TwoCalls => Workload::new(6400, [model], [custom("revised", 2)]),
            Self::Callback => Workload::new(100_000, [model], [custom("length", 0)]),
        }
    }
}
