//! The limits of a run, each from the user or derived from the static caps, and the record of them.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::LazyLock;

use sysinfo::{MemoryRefreshKind, Process, ProcessRefreshKind, ProcessesToUpdate, System};
use warpline_config::RunConfig;
use warpline_providers::{Endpoint, ModelRequestExecutor};
use warpline_task_admission::{PolicyKind, WindowLimits};
use warpline_telemetry::CapacitySource::{
    self, BenchmarkOverride, DatasetBuilder, EngineInternalConfig, Environment, ModelMetadata,
};
use warpline_telemetry::{
    AsyncCapacityPlan, CapacityValue, ConfiguredCapacity, DomainCapacity, RowGroupAdmission,
    StaticCap,
};

use crate::overrides::Overrides;

/// Where the system does not say how much memory it has.
const ASSUMED_MEMORY: u64 = 4 << 30;
const LEAST_TASK_SLOTS: u64 = 1024;
const LEAST_ROW_GROUPS: u64 = 3;

/// An endpoint's first share of tasks, for each request of its cap. Two keep a request waiting behind each one in flight, so a freed slot is never idle.
const TASKS_PER_REQUEST_SLOT: u64 = 2;
/// How many waves of requests at the end of a run are ordered by chain. The window must hold them.
pub(crate) const LAST_WAVES: u64 = 4;
/// The most rows that the window grows to, however small they are.
const MOST_OPEN_ROWS: u64 = 250_000;

#[derive(Clone, Debug)]
pub(crate) struct Capacity {
    pub(crate) policy: PolicyKind,
    pub(crate) buffer_size: NonZeroU32,
    pub(crate) window: WindowLimits,
    pub(crate) task_slots: u64,
    pub(crate) task_slots_grow: bool,
    pub(crate) compute_threads: usize,
    pub(crate) local_tasks: u64,
    pub(crate) sandbox_memory: u64,
    /// By endpoint.
    pub(crate) caps: Vec<u64>,
    /// By endpoint: the requests in flight that the other limits are derived from.
    pub(crate) waves: Vec<u64>,
    pub(crate) configured: ConfiguredCapacity,
}

/// The bytes that plugin instances may hold. It counts all the memory that instances could touch, which is far more than they usually do.
pub(crate) fn sandbox_memory(config: &RunConfig) -> u64 {
    static DERIVED_MB: LazyLock<u64> =
        LazyLock::new(|| (usable_memory().unwrap_or(ASSUMED_MEMORY) >> 20) * 2 / 5);
    config
        .sandbox_memory_mb
        .map_or_else(|| *DERIVED_MB, |megabytes| megabytes.get().into())
        << 20
}

/// The memory that this process may use. A container or a Slurm job may have less than the machine.
fn usable_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[pid]),
        false,
        ProcessRefreshKind::nothing(),
    );
    let limit = system
        .process(pid)
        .and_then(Process::cgroup_limits)
        .map(|limits| limits.total_memory);
    limit
        .into_iter()
        .chain([system.total_memory()])
        .filter(|&bytes| bytes > 0)
        .min()
}

/// An endpoint's cap, unless that is only the ceiling of `auto`. Its share then follows its limit.
fn first_wave(endpoint: &Endpoint) -> u64 {
    const FIRST_AUTO_WAVE: u32 = 32;
    let most = if endpoint.is_auto {
        FIRST_AUTO_WAVE
    } else {
        u32::MAX
    };
    endpoint.static_cap.min(most).into()
}

pub(crate) fn first_share(cap: u64) -> u64 {
    cap * TASKS_PER_REQUEST_SLOT
}

impl Capacity {
    pub(crate) fn derive(
        config: &RunConfig,
        endpoints: &[Endpoint],
        overrides: &Overrides,
    ) -> Self {
        let cores = overrides
            .simulated_cores
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZeroUsize::get))
            as u64;
        let caps: Vec<u64> = endpoints
            .iter()
            .map(|endpoint| endpoint.static_cap.into())
            .collect();
        let waves: Vec<u64> = endpoints.iter().map(first_wave).collect();
        let cap_sum: u64 = waves.iter().sum();
        let buffer_size = config.rows_in_group();
        let group_rows = u64::from(buffer_size.get());

        // A second task for each core is ready the moment that the first ends.
        let (local_tasks, local_record) = stated_or(
            config.non_inference_max_parallel_workers,
            2 * cores,
            Environment,
        );
        let wanted_slots = LEAST_TASK_SLOTS.max(2 * (first_share(cap_sum) + local_tasks));
        let (task_slots, slots_record) =
            stated_or(config.max_in_flight_tasks, wanted_slots, DatasetBuilder);
        let wanted_groups = LEAST_ROW_GROUPS
            .max((LAST_WAVES * cap_sum).div_ceil(group_rows) + 1)
            .max(2 * cores);
        let (first_row_groups, initial_target) = stated_or(
            config.max_concurrent_row_groups,
            wanted_groups,
            DatasetBuilder,
        );
        let ceiling = (MOST_OPEN_ROWS / group_rows).max(2 * wanted_groups);
        let (most_row_groups, max_concurrent_row_groups) = stated_or(
            config.max_concurrent_row_groups,
            ceiling,
            EngineInternalConfig,
        );
        let mode = if config.max_concurrent_row_groups.is_some() {
            "fixed"
        } else {
            "adaptive"
        };

        let mut task_resource_limits = by_endpoint(endpoints, |endpoint| {
            CapacityValue::new(first_share(first_wave(endpoint)), DatasetBuilder)
        });
        task_resource_limits.insert("local".into(), local_record);
        task_resource_limits.insert(
            "sandbox_memory".into(),
            record(
                sandbox_memory(config),
                config.sandbox_memory_mb.is_some(),
                Environment,
            ),
        );
        let settings = config.request_admission.unwrap_or_default();
        let first_limit = |endpoint: &Endpoint| {
            if settings.startup_ramp_seconds > 0.0 {
                CapacityValue::new(1, CapacitySource::RunConfig)
            } else {
                CapacityValue::new(endpoint.static_cap.into(), cap_source(endpoint))
            }
        };
        let domains = || {
            endpoints.iter().flat_map(|endpoint| {
                endpoint
                    .domains
                    .iter()
                    .map(move |domain| (format!("{}/{domain}", endpoint.key), endpoint))
            })
        };
        let configured = ConfiguredCapacity {
            buffer_size: record(
                group_rows,
                config.buffer_size.is_some(),
                CapacitySource::Default,
            ),
            row_group_admission: RowGroupAdmission {
                mode: record(
                    mode.into(),
                    config.max_concurrent_row_groups.is_some(),
                    CapacitySource::Default,
                ),
                initial_target,
                max_concurrent_row_groups,
            },
            task_admission_policy: internal(overrides.policy),
            submission_capacity: slots_record,
            task_resource_limits,
            request_resources: CapacityValue::new(
                domains().map(|(name, _)| name).collect(),
                ModelMetadata,
            ),
            provider_model_static_caps: by_endpoint(endpoints, static_cap),
            request_domain_initial_limits: domains()
                .map(|(name, endpoint)| (name, first_limit(endpoint)))
                .collect(),
            request_admission_algorithm: internal(overrides.algorithm),
            request_admission_config: record(
                settings,
                config.request_admission.is_some(),
                CapacitySource::Default,
            ),
        };
        Self {
            policy: overrides.policy.unwrap_or_default(),
            buffer_size,
            window: WindowLimits {
                first_groups: first_row_groups,
                most_groups: most_row_groups,
                least_rows: first_share(cap_sum),
            },
            task_slots,
            task_slots_grow: config.max_in_flight_tasks.is_none(),
            compute_threads: cores.min(local_tasks) as usize,
            local_tasks,
            sandbox_memory: sandbox_memory(config),
            caps,
            waves,
            configured,
        }
    }
}

/// Adds what request admission saw to `plan`.
pub(crate) fn observe_requests(
    plan: &mut AsyncCapacityPlan,
    executor: &ModelRequestExecutor,
    started: tokio::time::Instant,
) {
    let (maxima, now) = (&mut plan.observed_maxima, &mut plan.runtime_snapshot);
    for endpoint in executor.pressure().records() {
        let name = endpoint.key.to_string();
        (maxima.provider_model_in_flight).insert(name.clone(), endpoint.most_in_flight.into());
        (now.provider_model_in_flight).insert(name, endpoint.in_flight.into());
        for domain in endpoint.domains {
            let name = format!("{}/{}", endpoint.key, domain.domain);
            for (by_name, most) in [
                (
                    &mut maxima.request_waiters_by_resource,
                    domain.maxima.waiters,
                ),
                (
                    &mut maxima.request_in_flight_by_resource,
                    domain.maxima.in_flight,
                ),
                (&mut maxima.request_domain_limits, domain.maxima.limit),
            ] {
                by_name.insert(name.clone(), most.into());
            }
            let capacity = DomainCapacity {
                current_limit: domain.limit,
                effective_max: endpoint.static_cap,
                blocked_until: (domain.blocked_until).map(|until| (until - started).as_secs_f64()),
            };
            now.request_domains.insert(name, capacity);
        }
    }
}

fn stated_or(
    stated: Option<NonZeroU32>,
    derived: u64,
    source: CapacitySource,
) -> (u64, CapacityValue<u64>) {
    let value = stated.map_or(derived, |stated| stated.get().into());
    (value, record(value, stated.is_some(), source))
}

fn record<T>(value: T, stated: bool, otherwise: CapacitySource) -> CapacityValue<T> {
    if stated {
        CapacityValue::new(value, CapacitySource::RunConfig)
    } else {
        CapacityValue::new(value, otherwise).falling_back_from(CapacitySource::RunConfig)
    }
}

fn internal<T: Default + ToString>(overridden: Option<T>) -> CapacityValue<String> {
    let source = if overridden.is_some() {
        BenchmarkOverride
    } else {
        EngineInternalConfig
    };
    CapacityValue::new(overridden.unwrap_or_default().to_string(), source)
}

fn by_endpoint<T>(endpoints: &[Endpoint], value: impl Fn(&Endpoint) -> T) -> BTreeMap<String, T> {
    endpoints
        .iter()
        .map(|endpoint| (endpoint.key.to_string(), value(endpoint)))
        .collect()
}

fn cap_source(endpoint: &Endpoint) -> CapacitySource {
    let stated = endpoint
        .aliases
        .iter()
        .any(|alias| alias.stated && alias.cap == endpoint.static_cap);
    if stated {
        ModelMetadata
    } else {
        CapacitySource::Default
    }
}

fn static_cap(endpoint: &Endpoint) -> CapacityValue<StaticCap> {
    let aliases = endpoint
        .aliases
        .iter()
        .map(|alias| (alias.alias.clone(), alias.cap))
        .collect();
    let cap = CapacityValue::new(
        StaticCap {
            cap: endpoint.static_cap,
            is_auto: endpoint.is_auto,
            replicas: endpoint.replicas.iter().map(ToString::to_string).collect(),
            aliases,
        },
        cap_source(endpoint),
    );
    if cap.source == ModelMetadata {
        cap
    } else {
        cap.falling_back_from(ModelMetadata)
    }
}
