//! The plan as the scheduler sees it: for each column, a lane, a rank and something to run.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{ColumnScope, Generator, Granularity, Placement, RunInfo};
use warpline_plan::{PlanNode, Role};
use warpline_providers::ServiceTraffic;
use warpline_task_admission::SchedulerResourceKey::Local;
use warpline_task_admission::{ColumnNode, ColumnSize, Lane, LaneId, Rank, TaskAdmissionConfig};
use warpline_telemetry::{ColumnId, EndpointId, TaskGroupId, Telemetry};

use crate::capacity::{self, Capacity, LAST_WAVES};
use crate::pipeline::Pipeline;

pub(super) struct Column {
    pub(super) index: usize,
    pub(super) name: Arc<str>,
    pub(super) role: Role,
    pub(super) step: usize,
    pub(super) level: usize,
    pub(super) index_in_level: usize,
    pub(super) lane: LaneId,
    pub(super) rows_per_task: usize,
    /// One task makes all its cells of a set.
    pub(super) takes_whole_set: bool,
    pub(super) calls_model: bool,
    /// It calls a model and nothing before it does, so each new row gives its endpoint work.
    pub(super) opens_chain: bool,
    pub(super) tag: ColumnId,
    pub(super) generator: Arc<dyn Generator>,
    pub(super) scope: Arc<ColumnScope>,
    pub(super) placement: Placement,
    /// Where its outputs start in a row, and how many there are.
    pub(super) first_output: usize,
    pub(super) outputs: usize,
    pub(super) size: ColumnSize,
    pub(super) services: Arc<ServiceTraffic>,
    /// The model columns on its longest way to the end of a row, itself included.
    chain: u64,
    /// The first row of the run's last waves on its endpoint.
    last_waves_from: u64,
}

/// Columns that take their turns as one.
pub(super) struct TaskGroup {
    pub(super) name: String,
    pub(super) tag: TaskGroupId,
    pub(super) columns: Vec<usize>,
}

pub(super) struct Layout {
    pub(super) columns: Vec<Arc<Column>>,
    pub(super) groups: Vec<TaskGroup>,
    pub(super) graph: Vec<ColumnNode>,
    pub(super) admission: TaskAdmissionConfig,
}

impl Column {
    /// Rows finish in order, until the last waves. There the longest chains go first, so that the
    /// run ends on a full wave of last steps rather than on a few rows with many steps to go.
    /// Where `order_matters`, a row's next turn never waits for other rows' first, which would cool its prefix.
    pub(super) fn rank(&self, row: u64, order_matters: bool) -> Rank {
        const ROW_BITS: u32 = 48;
        const LONGEST_CHAIN: u64 = u16::MAX as u64 - 1;
        let tier = if row < self.last_waves_from || order_matters && !self.opens_chain {
            0
        } else {
            1 + LONGEST_CHAIN.saturating_sub(self.chain)
        };
        Rank(tier << ROW_BITS | row & ((1 << ROW_BITS) - 1))
    }
}

impl Layout {
    /// Those of a level's columns, by [`Column::index_in_level`].
    pub(super) fn sizes(&self, level: usize) -> Vec<ColumnSize> {
        let columns = self.columns.iter().filter(|column| column.level == level);
        columns.map(|column| column.size).collect()
    }

    pub(super) fn new(
        pipeline: &Pipeline,
        capacity: &Capacity,
        run: &Arc<RunInfo>,
        end: u64,
        held_nodes: &[bool],
        telemetry: &Telemetry,
        endpoints: &[EndpointId],
    ) -> Self {
        let nodes = &pipeline.plan.nodes;
        let calls_model: Vec<bool> = pipeline
            .scheduling
            .iter()
            .map(|resolved| resolved.request.endpoints().next().is_some())
            .collect();
        let mut chains: Vec<u64> = calls_model.iter().map(|&calls| calls.into()).collect();
        for (index, node) in nodes.iter().enumerate().rev() {
            for &input in &node.depends_on {
                chains[input] = chains[input].max(u64::from(calls_model[input]) + chains[index]);
            }
        }

        let (mut columns, mut groups, mut group_weights, mut lanes) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut group_ids = BTreeMap::new();
        let mut follows_model: Vec<bool> = Vec::new();
        let mut is_immediate: Vec<bool> = Vec::new();
        let mut level_widths = vec![0; pipeline.plan.levels.len()];
        let in_own_level = |node: &PlanNode| {
            Vec::from_iter(
                node.depends_on
                    .iter()
                    .copied()
                    .filter(|&input| nodes[input].level == node.level),
            )
        };
        for (index, (node, resolved)) in nodes.iter().zip(&pipeline.scheduling).enumerate() {
            let key = &resolved.group.key;
            let group = *group_ids.entry(key).or_insert_with(|| {
                let members = pipeline
                    .scheduling
                    .iter()
                    .filter(|other| other.group.key == *key);
                let mut called: Vec<_> = members
                    .clone()
                    .flat_map(|member| member.request.endpoints())
                    .collect();
                called.sort_unstable();
                called.dedup();
                let called: Vec<_> = called
                    .into_iter()
                    .map(|endpoint| endpoints[endpoint])
                    .collect();
                groups.push(TaskGroup {
                    name: key.name(),
                    tag: telemetry.group(key.kind.into(), &key.identity.join("/"), &called),
                    columns: Vec::new(),
                });
                group_weights.push(
                    members
                        .map(|member| member.group.weight)
                        .fold(u32::MAX, u32::min),
                );
                groups.len() - 1
            });
            groups[group].columns.push(index);
            let lane = Lane {
                group,
                request: resolved.request.clone(),
            };
            let lane = lanes
                .iter()
                .position(|other| *other == lane)
                .unwrap_or_else(|| {
                    lanes.push(lane);
                    lanes.len() - 1
                });

            let description = node.generator.description();
            let (rows_per_task, task_type) = match description.granularity {
                Granularity::Cell => (1, "cell"),
                Granularity::Batch { most_rows } => (most_rows.max(1) as usize, "batch"),
                Granularity::RowGroup => (usize::MAX, "batch"),
            };
            let task_type = if node.depends_on.is_empty() {
                "from_scratch"
            } else {
                task_type
            };
            follows_model.push(
                node.depends_on
                    .iter()
                    .any(|&input| calls_model[input] || follows_model[input]),
            );
            is_immediate.push(
                resolved.request.needs(Local)
                    && !matches!(node.role, Role::Expand { .. } | Role::Distinct(_))
                    && in_own_level(node).iter().all(|&input| is_immediate[input]),
            );
            let wave = resolved
                .request
                .endpoints()
                .map(|endpoint| capacity.waves[endpoint])
                .min()
                .unwrap_or(0);
            columns.push(Arc::new(Column {
                name: node.name.as_str().into(),
                role: node.role,
                step: node.step,
                level: node.level,
                index_in_level: level_widths[node.level],
                lane,
                rows_per_task,
                takes_whole_set: node.takes_row_group(),
                calls_model: calls_model[index],
                opens_chain: calls_model[index] && !follows_model[index],
                tag: telemetry.column(&node.name, task_type, groups[group].tag),
                index,
                generator: node.generator.clone(),
                scope: node.scope(run.clone()).held(held_nodes[index]).into(),
                placement: description.placement,
                first_output: node.first_column,
                outputs: description.outputs.len(),
                size: ColumnSize::new(description.expected_bytes, is_immediate[index]),
                services: Arc::default(),
                chain: chains[index],
                last_waves_from: end.saturating_sub(LAST_WAVES * wave),
            }));
            level_widths[node.level] += 1;
        }

        let admission = TaskAdmissionConfig {
            policy: capacity.policy,
            task_slots: capacity.task_slots,
            local: capacity.local_tasks,
            sandbox_memory: capacity.sandbox_memory,
            endpoint_shares: capacity
                .waves
                .iter()
                .copied()
                .map(capacity::first_share)
                .collect(),
            group_weights,
            lanes,
        };
        let graph = nodes
            .iter()
            .map(|node| ColumnNode {
                level: node.level,
                depends_on: in_own_level(node),
                takes_whole_set: node.takes_row_group(),
            })
            .collect();
        Self {
            columns,
            groups,
            graph,
            admission,
        }
    }
}
