//! Killing a batched run at every request that it makes, and at moments between them.

use std::collections::BTreeSet;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::provider::{Mishap, Protocol, Provider};
use super::{assert_as_if_made_directly, chain, in_batches, in_both_protocols};
use crate::resume::spawn;
use crate::support::{Finished, Scratch};

const KILLS_OF_A_RUN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Moment {
    /// The provider never gets the request.
    Before,
    /// It carries the request out, and its reply never arrives.
    After,
    /// This many milliseconds after the reply, while the run stores or replays something.
    Later(u64),
}

/// Kills a run at its request of this `number`. Gives that request's kind, or `None` if the run ended first.
fn kill_at(
    provider: &Provider,
    scratch: &Scratch,
    number: usize,
    moment: Moment,
) -> Option<String> {
    let ((sender, reached), mut calls) = (mpsc::channel(), 0..);
    provider.account().mishaps = Box::new(move |call| {
        (calls.next() == Some(number))
            .then(|| sender.send(call.to_owned()))?
            .ok();
        (!matches!(moment, Moment::Later(_))).then_some(Mishap::Hangs(moment == Moment::After))
    });
    let mut run = spawn(scratch, &in_batches());
    let kind = loop {
        match reached.recv_timeout(Duration::from_millis(50)) {
            Ok(kind) => break kind,
            Err(_) if run.try_wait().unwrap().is_some() => {
                Finished::from(run.wait_with_output().unwrap()).exits(0);
                return None;
            }
            Err(_) => {}
        }
    };
    if let Moment::Later(milliseconds) = moment {
        thread::sleep(Duration::from_millis(milliseconds));
    }
    run.kill().unwrap();
    run.wait().unwrap();
    Some(kind)
}

/// The first kill is at the request `first`, and the others at random.
fn survive(protocol: Protocol, first: usize, variant: usize) -> Vec<(String, Moment)> {
    let (provider, scratch) = chain(protocol);
    // Half of it is the wait for a batch that never reached the provider.
    scratch.write(
        "run.json",
        r#"{"buffer_size": 8, "no_progress_timeout_seconds": 20}"#,
    );
    let mut random = StdRng::seed_from_u64((first * 3 + variant) as u64);
    let (mut next, mut kills) = ((first, variant), Vec::new());
    while kills.len() < KILLS_OF_A_RUN {
        let moment = [
            Moment::Before,
            Moment::After,
            Moment::Later(random.random_range(0..60)),
        ][next.1];
        let Some(kind) = kill_at(&provider, &scratch, next.0, moment) else {
            break;
        };
        kills.push((kind, moment));
        next = (random.random_range(1..9), random.random_range(0..3));
    }
    provider.account().mishaps = Box::new(|_| None);
    scratch.run(&in_batches()).exits(0);
    assert_eq!(provider.account().bills(), [40, 0], "{kills:?}");
    // A batch that was never looked at again has not been billed yet, and would be.
    assert_eq!(
        provider.account().sizes().iter().sum::<usize>(),
        40,
        "{kills:?}"
    );
    provider.account().assert_nothing_left();
    assert_as_if_made_directly(&scratch, protocol);
    kills
}

#[test]
fn no_kill_has_a_request_billed_twice_or_leaves_a_file_behind() {
    in_both_protocols(|protocol| {
        let (provider, scratch) = chain(protocol);
        scratch.run(&in_batches()).exits(0);
        let calls = provider.account().calls.clone();
        let killed = Mutex::new(BTreeSet::new());
        thread::scope(|scope| {
            for (first, variant) in
                (0..calls.len()).flat_map(|first| [0, 1, 2].map(|it| (first, it)))
            {
                let killed = &killed;
                scope.spawn(move || {
                    let kills = survive(protocol, first, variant);
                    killed.lock().unwrap().extend(kills);
                });
            }
        });
        let killed = killed.into_inner().unwrap();
        for call in calls {
            assert!(
                [Moment::Before, Moment::After]
                    .iter()
                    .all(|it| killed.contains(&(call.clone(), *it))),
                "{call}"
            );
        }
    });
}
