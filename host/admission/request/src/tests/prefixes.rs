//! The order, the place and the cache marks of long prompts.

use std::time::Duration;

use rand::RngExt;
use serde_json::json;
use tokio::time::Instant;
use warpline_core::RequestDomain;
use warpline_core::model::Usage;
use warpline_telemetry::AttemptTag;

use super::{for_seeds, pool, prompt};
use crate::endpoint::{Admission, Effect, EndpointState, Grant};
use crate::prefix::Siblings;
use crate::{
    Prefix, PrefixBuilder, RateReport, RequestAdmissionItem, RequestAlgorithm, RequestOutcome,
};

/// Requests are known by their rows.
struct Rig {
    machine: EndpointState<u64>,
    now: Instant,
    sent: Vec<(u64, Grant)>,
}

impl Rig {
    fn new(cap: u32, replicas: usize) -> Self {
        let (parameters, now) = (json!({"max_parallel_requests": cap}), Instant::now());
        let machine = pool(
            &parameters,
            replicas,
            Default::default(),
            RequestAlgorithm::Learned,
            now,
        );
        Self {
            machine,
            now,
            sent: Vec::new(),
        }
    }

    fn ask(&mut self, row: u64, lines: &[u64]) {
        let mut item = RequestAdmissionItem::new(0, RequestDomain::Chat);
        (item.prefix, item.row) = (prompt(lines, row), Some(row));
        if let Admission::Granted(grant) = self
            .machine
            .acquire(&item, AttemptTag::default(), row, self.now)
            .unwrap()
        {
            self.sent.push((row, *grant));
        }
    }

    /// Lets time pass, and gives the rows that are in flight then.
    fn pass(&mut self, milliseconds: u64) -> Vec<u64> {
        self.now += Duration::from_millis(milliseconds);
        self.machine.advance(self.now);
        for effect in std::mem::take(&mut self.machine.effects) {
            if let Effect::Answer(row, grant) = effect {
                self.sent.push((row, *grant.unwrap()));
            }
        }
        self.sent.iter().map(|(row, _)| *row).collect()
    }

    fn grant(&mut self, row: u64) -> &mut Grant {
        &mut self
            .sent
            .iter_mut()
            .find(|(other, _)| *other == row)
            .unwrap()
            .1
    }

    fn start(&mut self, row: u64) {
        let mut grant = self.grant(row).clone();
        self.machine.note_piece(&mut grant, self.now);
        *self.grant(row) = grant;
    }

    fn end(&mut self, row: u64, cached_tokens: Option<u64>) {
        let grant = self.grant(row).clone();
        self.sent.retain(|(other, _)| *other != row);
        let usage = Some(Usage {
            input_tokens: 750,
            output_tokens: 1,
            cached_tokens,
            cache_write_tokens: None,
        });
        (self.machine).release(
            &grant,
            RequestOutcome::Success { usage },
            &RateReport::default(),
            self.now,
        );
    }

    fn marks(&mut self, row: u64) -> Vec<u32> {
        self.grant(row).marks.iter().map(|cut| cut.bytes).collect()
    }
}

#[test]
fn cuts_depend_on_the_text_before_them_alone_and_a_book_has_few() {
    let cuts = |text: &str| {
        let mut builder = PrefixBuilder::default();
        builder.text(text);
        builder.finish()
    };
    assert!(cuts(&"é".repeat(500)).is_empty());
    assert!(cuts(&"A short line.\n".repeat(300_000)).len() < 200);
    for_seeds(50, |random| {
        let lines = (0..40).map(|_| "é".repeat(random.random_range(0..700)) + "\n");
        let shared = String::from_iter(lines);
        let (one, other) = (
            cuts(&format!("{shared}one")),
            cuts(&format!("{shared}{}", "x".repeat(5000))),
        );
        let found = one[one.shared_with(&other) - 1].bytes as usize;
        assert!((shared.len() * 7 / 8..=shared.len()).contains(&found));
        assert_eq!(one.shared_with(&cuts(&format!("!{shared}"))), 0);
    });
}

#[test]
fn forks_are_all_the_points_at_which_waiters_part_from_a_prompt() {
    for_seeds(100, |random| {
        let mut any = || -> Prefix {
            let lines = [(); 4].map(|()| random.random_range(0..3));
            prompt(
                &lines[..random.random_range(1..=4)],
                random.random_range(0..2),
            )
        };
        let (own, others) = (any(), [(); 12].map(|()| any()));
        let mut siblings = Siblings::default();
        (0..)
            .zip(&others)
            .for_each(|(number, other)| siblings.insert(number, other, None));
        let mut shared = Vec::from_iter(
            others
                .iter()
                .map(|it| own.shared_with(it))
                .filter(|&cuts| cuts > 0),
        );
        shared.sort_unstable_by(|a, b| b.cmp(a));
        shared.dedup();
        assert_eq!(Vec::from_iter(siblings.forks(&own)), shared);
    });
}

#[test]
fn siblings_wait_for_the_first_token_of_their_leader_and_then_pass_older_requests() {
    let mut rig = Rig::new(3, 0);
    for (row, document) in [(0, 1), (1, 2), (2, 3), (3, 4), (4, 1), (5, 1)] {
        rig.ask(row, &[document]);
    }
    assert_eq!(rig.pass(5), [0, 1, 2]);
    rig.start(1);
    rig.end(1, None);
    assert_eq!(rig.pass(5), [0, 2, 3]);
    rig.ask(6, &[5]);
    rig.start(0);
    rig.end(2, None);
    rig.end(3, None);
    assert_eq!(rig.pass(5), [0, 4, 5]);
}

#[test]
fn a_leader_that_hangs_holds_its_siblings_for_seconds_only() {
    let mut rig = Rig::new(8, 0);
    (0..8).for_each(|row| rig.ask(row, &[1]));
    assert_eq!(rig.pass(5), [0]);
    assert_eq!(rig.pass(1900), [0]);
    assert_eq!(rig.pass(400).len(), 8);
}

#[test]
fn siblings_take_turns_at_a_server_that_shares_no_prefix_in_use() {
    let mut rig = Rig::new(2, 1);
    (0..4).for_each(|row| rig.ask(row, &[1]));
    rig.ask(4, &[1]);
    rig.pass(5);
    rig.start(0);
    assert_eq!(rig.pass(5), [0, 1]);
    rig.ask(5, &[2]);
    rig.pass(5);
    rig.start(1);
    rig.end(1, Some(0));
    assert_eq!(rig.pass(5), [0, 5]);
    rig.end(0, Some(0));
    assert_eq!(rig.pass(5), [5, 2]);
}

#[test]
fn a_rows_next_turn_goes_where_its_last_went() {
    let mut rig = Rig::new(16, 4);
    (0..4).for_each(|row| rig.ask(row, &[row]));
    rig.pass(5);
    let homes = [0, 1, 2, 3].map(|row| rig.grant(row).replica);
    assert_eq!(homes, [0, 1, 2, 3]);
    rig.pass(100);
    (0..4).for_each(|row| rig.end(row, None));
    (0..4).rev().for_each(|row| rig.ask(row, &[row, 9]));
    rig.pass(5);
    assert_eq!([0, 1, 2, 3].map(|row| rig.grant(row).replica), homes);
}

#[test]
fn a_prefix_that_all_share_is_read_by_every_replica() {
    let mut rig = Rig::new(64, 4);
    (0..128).for_each(|row| rig.ask(row, &[1]));
    rig.pass(5);
    rig.pass(20);
    assert_eq!(
        Vec::from_iter(rig.sent.iter().map(|(_, grant)| grant.replica)),
        [0, 1, 2, 3]
    );
}

#[test]
fn an_endless_conversation_starves_no_other_request() {
    let mut rig = Rig::new(1, 0);
    rig.ask(0, &[1]);
    rig.ask(1, &[2]);
    rig.ask(0, &[1, 0]);
    let turns = (1..1000).take_while(|&turn| {
        let is_passed = rig.pass(5) == [0];
        if is_passed {
            rig.ask(0, &[1, turn]);
            rig.end(0, None);
        }
        is_passed
    });
    assert!((200..300).contains(&turns.count()));
}

#[test]
fn only_a_prefix_that_will_be_read_again_is_marked() {
    let mut rig = Rig::new(1, 0);
    for (row, lines) in [(0, [1, 2]), (1, [7, 8]), (2, [1, 3]), (3, [1, 2])] {
        rig.ask(row, &lines);
    }
    for (row, marks) in [
        (0, &[3000, 6001][..]),
        (3, &[3000, 6001]),
        (2, &[3000]),
        (1, &[]),
    ] {
        assert_eq!(rig.pass(5), [row]);
        assert_eq!(rig.marks(row), marks, "row {row}");
        rig.end(row, None);
    }
    // The provider has dropped its copy by now, and nothing says that another request will come.
    rig.pass(400_000);
    rig.ask(4, &[7, 8]);
    rig.pass(5);
    assert_eq!(rig.marks(4), [0; 0]);
}

#[test]
fn a_first_turn_is_marked_once_other_rows_have_shown_that_a_second_follows() {
    let mut rig = Rig::new(1, 0);
    let mut marks = Vec::new();
    for row in 0..4 {
        for lines in [[row, 100], [row, 200]] {
            rig.ask(row, &lines);
            rig.pass(5);
            marks.push(rig.marks(row));
            rig.end(row, None);
        }
    }
    assert_eq!(
        (&marks[0], &marks[6], &marks[7]),
        (&vec![], &vec![3000], &vec![3000])
    );
}
