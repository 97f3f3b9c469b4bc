use std::time::Duration;

use crate::{SchedulerResourceKey, TaskAdmissionConfig, TaskGroupId};

/// A borrower leaves `1 / RESERVE_DIVISOR` of a resource for task groups with no task ready yet.
const RESERVE_DIVISOR: u64 = 8;

/// The ledger: limits, leases and debt. Only the controller changes it.
#[derive(Debug)]
pub struct TaskAdmissionView {
    resources: Vec<Resource>,
    groups: Vec<Group>,
}

#[derive(Clone, Debug, Default)]
struct Resource {
    limit: u64,
    leased: u64,
    live_weight: u64,
    cooling_until: Option<Duration>,
}

#[derive(Debug)]
struct Group {
    weight: u64,
    live: bool,
    /// An account for each resource that the task group's lanes ask for, which are few.
    accounts: Vec<Account>,
}

#[derive(Debug)]
struct Account {
    resource: SchedulerResourceKey,
    held: u64,
    debt: u64,
}

impl TaskAdmissionView {
    pub(crate) fn new(config: &TaskAdmissionConfig) -> Self {
        let new_group = |&weight: &u32| Group {
            weight: weight.max(1).into(),
            live: false,
            accounts: Vec::new(),
        };
        let mut groups: Vec<_> = config.group_weights.iter().map(new_group).collect();
        for lane in &config.lanes {
            let accounts = &mut groups[lane.group].accounts;
            for (resource, _) in lane.request.amounts() {
                if accounts.iter().all(|account| account.resource != resource) {
                    accounts.push(Account {
                        resource,
                        held: 0,
                        debt: 0,
                    });
                }
            }
        }
        let mut ledger = Self {
            resources: vec![Resource::default(); config.resource_count()],
            groups,
        };
        config
            .limits()
            .for_each(|(resource, limit)| ledger.set_limit(resource, limit.max(1)));
        ledger
    }

    pub fn limit(&self, resource: SchedulerResourceKey) -> u64 {
        self.resources[resource.index()].limit
    }

    pub fn leased(&self, resource: SchedulerResourceKey) -> u64 {
        self.resources[resource.index()].leased
    }

    pub fn held(&self, group: TaskGroupId, resource: SchedulerResourceKey) -> u64 {
        self.account(group, resource)
            .map_or(0, |account| account.held)
    }

    pub fn debt(&self, group: TaskGroupId, resource: SchedulerResourceKey) -> u64 {
        self.account(group, resource)
            .map_or(0, |account| account.debt)
    }

    /// The end of the endpoint's cooldown, if that is after `now`.
    pub fn cooling_until(&self, resource: SchedulerResourceKey, now: Duration) -> Option<Duration> {
        self.resources[resource.index()]
            .cooling_until
            .filter(|&until| until > now)
    }

    /// The max that one task group may hold by borrowing.
    pub fn borrow_ceiling(&self, resource: SchedulerResourceKey) -> u64 {
        let limit = self.limit(resource);
        limit - limit / RESERVE_DIVISOR
    }

    /// Whether `amount` more fits under the limit. A task larger than the whole limit may run alone.
    pub(crate) fn has_room(&self, resource: SchedulerResourceKey, amount: u64) -> bool {
        let Resource { limit, leased, .. } = self.resources[resource.index()];
        leased == 0 || leased.saturating_add(amount) <= limit
    }

    pub(crate) fn weight(&self, group: TaskGroupId) -> u64 {
        self.groups[group].weight
    }

    /// The total weight of the task groups that use `resource` and have unfinished work, ready or not.
    pub(crate) fn live_weight(&self, resource: SchedulerResourceKey) -> u64 {
        self.resources[resource.index()].live_weight
    }

    pub(crate) fn set_limit(&mut self, resource: SchedulerResourceKey, limit: u64) {
        self.resources[resource.index()].limit = limit;
    }

    pub(crate) fn set_cooling(&mut self, resource: SchedulerResourceKey, until: Option<Duration>) {
        self.resources[resource.index()].cooling_until = until;
    }

    /// Records whether the task group has unfinished work. Returns whether that is a change.
    pub(crate) fn set_live(&mut self, group: TaskGroupId, live: bool) -> bool {
        let group = &mut self.groups[group];
        if std::mem::replace(&mut group.live, live) == live {
            return false;
        }
        for account in &group.accounts {
            let total = &mut self.resources[account.resource.index()].live_weight;
            *total = if live {
                *total + group.weight
            } else {
                *total - group.weight
            };
        }
        true
    }

    /// Enters a lease of `amount`, of which `borrowed` lies past the task group's share.
    pub(crate) fn charge(
        &mut self,
        group: TaskGroupId,
        resource: SchedulerResourceKey,
        amount: u64,
        borrowed: u64,
    ) {
        self.resources[resource.index()].leased += amount;
        if let Some(account) = self.account_mut(group, resource) {
            account.held += amount;
            account.debt += borrowed;
        }
    }

    /// Takes a lease back, which repays debt first.
    pub(crate) fn credit(
        &mut self,
        group: TaskGroupId,
        resource: SchedulerResourceKey,
        amount: u64,
    ) {
        self.resources[resource.index()].leased -= amount;
        if let Some(account) = self.account_mut(group, resource) {
            account.held -= amount;
            account.debt = account.debt.saturating_sub(amount);
        }
    }

    fn account(&self, group: TaskGroupId, resource: SchedulerResourceKey) -> Option<&Account> {
        self.groups[group]
            .accounts
            .iter()
            .find(|account| account.resource == resource)
    }

    fn account_mut(
        &mut self,
        group: TaskGroupId,
        resource: SchedulerResourceKey,
    ) -> Option<&mut Account> {
        self.groups[group]
            .accounts
            .iter_mut()
            .find(|account| account.resource == resource)
    }
}
