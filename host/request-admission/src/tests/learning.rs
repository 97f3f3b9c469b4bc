//! The learned limits, over grids of providers. `--nocapture` prints every score.

use super::simulation::Scenario;
use crate::RequestAlgorithm;

/// Latency, spread and round trip: from a server next door to a slow model far away.
const TIMINGS: [(f64, f64, f64); 6] = [
    (0.02, 0.3, 0.0002),
    (0.25, 0.0, 0.0),
    (0.25, 0.0, 0.002),
    (0.25, 0.5, 0.002),
    (1.0, 0.3, 0.03),
    (5.0, 0.5, 0.05),
];

fn timed() -> impl Iterator<Item = Scenario> {
    TIMINGS
        .into_iter()
        .map(|(latency, spread, round_trip)| Scenario {
            latency,
            spread,
            round_trip,
            ..Scenario::default()
        })
}

fn with_slots(counts: &[u32]) -> impl Iterator<Item = Scenario> {
    counts.iter().flat_map(|&slots| {
        timed().map(move |timing| Scenario {
            slots: Some(slots),
            cap: (slots * 3).max(32),
            calls: (slots * 60).max(300),
            ..timing
        })
    })
}

/// Those that need thousands in flight are left out, to keep the tests quick.
fn with_rate(rates: &[f64]) -> impl Iterator<Item = Scenario> {
    let grid = rates.iter().flat_map(|&rate| {
        timed().map(move |timing| Scenario {
            rate: Some(rate),
            cap: (rate * (timing.latency * 3.0).max(1.3)).max(32.0) as u32,
            calls: (rate * (timing.latency * 60.0).max(10.0)).max(600.0) as u32,
            ..timing
        })
    });
    grid.filter(|scenario| scenario.calls <= 30_000)
}

fn unlimited(caps: &[u32]) -> impl Iterator<Item = Scenario> {
    caps.iter().flat_map(|&cap| {
        timed().map(move |timing| Scenario {
            cap,
            calls: (cap * 60).max(300),
            ..timing
        })
    })
}

fn assert_scores(least: f64, most_refused: f64, grid: impl Iterator<Item = Scenario>) {
    let offset = super::chosen_seed().unwrap_or(0);
    let mut misses = 0;
    for (seed, scenario) in (offset..).zip(grid) {
        let score = scenario.run(seed);
        let missed = score.of_limit < least || score.refused >= most_refused;
        misses += u32::from(missed);
        let Scenario {
            slots,
            rate,
            cap,
            latency,
            spread,
            round_trip,
            handshake,
            noise,
            change,
            outage,
            ..
        } = scenario;
        println!(
            "{} {:.3} of the limit, {:.3} refused: cap {cap}, slots {slots:?}, rate {rate:?}, latency {latency} ±{spread} +{round_trip}, handshake {handshake}, noise {noise}, change {change:?}, outage {outage:?}",
            if missed { "MISS" } else { "  ok" },
            score.of_limit,
            score.refused,
        );
    }
    assert_eq!(misses, 0, "replay with WARPLINE_TEST_SEED={offset}");
}

fn assert_goal(grid: impl Iterator<Item = Scenario>) {
    assert_scores(0.9, 0.1, grid);
}

#[test]
fn hidden_slots_are_found() {
    assert_goal(with_slots(&[1, 2, 5, 24, 100, 300]));
}

/// Replies and their replacements then come between the first wave's refusals.
#[test]
fn slots_far_below_the_cap_are_found_while_connections_open() {
    let grid = [0.3, 1.0, 2.0].into_iter().flat_map(|latencies| {
        with_slots(&[3, 12, 50]).map(move |scenario| Scenario {
            cap: scenario.slots.unwrap() * 8 + 150,
            handshake: (scenario.latency * latencies).min(2.0),
            ..scenario
        })
    });
    // Those replacements are refused too, which weighs on the shortest runs.
    assert_scores(0.9, 0.25, grid);
}

#[test]
fn slots_that_refuse_with_503_are_found() {
    assert_goal(with_slots(&[1, 24]).map(|scenario| Scenario {
        overload: true,
        ..scenario
    }));
}

#[test]
fn slots_whose_refusals_ask_for_a_pause_are_probed_rarely() {
    let long = |scenario: Scenario| Scenario {
        retry_after: true,
        calls: scenario.calls * 4,
        ..scenario
    };
    assert_goal(
        with_slots(&[2, 24])
            .filter(|scenario| scenario.latency > 0.1)
            .map(long),
    );
}

#[test]
fn a_cap_just_above_the_slots_costs_little() {
    assert_goal(with_slots(&[7, 60]).map(|scenario| Scenario {
        cap: scenario.slots.unwrap() + 2,
        ..scenario
    }));
}

#[test]
fn a_rate_in_headers_is_followed() {
    let announced = |scenario| Scenario {
        headers: true,
        retry_after: true,
        ..scenario
    };
    assert_scores(
        0.9,
        0.03,
        with_rate(&[1.0, 3.0, 20.0, 100.0, 2000.0]).map(announced),
    );
}

#[test]
fn a_token_rate_in_headers_is_followed() {
    let in_tokens = |scenario: Scenario| Scenario {
        tokens: Some(200.0),
        rate: scenario.rate.map(|rate| rate * 200.0),
        headers: true,
        retry_after: true,
        ..scenario
    };
    assert_goal(with_rate(&[5.0, 100.0]).map(in_tokens));
}

#[test]
fn a_stated_rate_is_kept() {
    assert_scores(
        0.9,
        0.01,
        with_rate(&[3.0, 100.0]).map(|scenario| Scenario {
            stated: true,
            calls: scenario.calls * 2,
            ..scenario
        }),
    );
    let in_tokens = |scenario: Scenario| Scenario {
        tokens: Some(200.0),
        rate: scenario.rate.map(|rate| rate * 200.0),
        stated: true,
        burst: Some(3.0),
        calls: scenario.calls * 4,
        ..scenario
    };
    assert_goal(with_rate(&[20.0]).map(in_tokens));
}

#[test]
fn a_rate_without_headers_is_found() {
    assert_goal(with_rate(&[3.0, 20.0, 100.0, 2000.0]));
}

#[test]
fn a_rate_far_below_the_cap_is_found_while_connections_open() {
    let grid = [0.05, 0.3, 1.0].into_iter().flat_map(|handshake| {
        with_rate(&[5.0, 20.0]).map(move |scenario| Scenario {
            cap: scenario.cap + 100,
            handshake,
            ..scenario
        })
    });
    assert_scores(0.9, 0.25, grid);
}

/// Such a bucket keeps nothing for later, so all the time spent below the rate is lost.
#[test]
fn a_rate_without_headers_or_any_burst_is_approached() {
    let is_quick = |scenario: &Scenario| scenario.latency <= 1.0;
    assert_scores(0.75, 0.1, with_rate(&[0.7, 1.0]).filter(is_quick));
    // With slow replies it passes for slots at first.
    assert_scores(
        0.45,
        0.1,
        with_rate(&[0.7, 1.0]).filter(|scenario| !is_quick(scenario)),
    );
}

#[test]
fn a_rate_with_only_a_delay_is_found() {
    assert_goal(with_rate(&[3.0, 20.0, 100.0]).map(|scenario| Scenario {
        retry_after: true,
        ..scenario
    }));
}

#[test]
fn a_rate_with_a_deep_bucket_is_found() {
    assert_goal(with_rate(&[3.0, 20.0]).map(|scenario| Scenario {
        burst: Some(30.0),
        calls: scenario.calls * 5,
        ..scenario
    }));
}

#[test]
fn work_resumes_at_full_width_after_an_outage() {
    for (from, retry_after) in [(0.0, true), (10.0, true), (0.0, false), (10.0, false)] {
        let grid = unlimited(&[64])
            .chain(with_slots(&[24]))
            .filter(|scenario| scenario.latency > 0.1);
        assert_goal(grid.map(|scenario| Scenario {
            outage: Some((from * scenario.latency, from * scenario.latency + 6.0)),
            retry_after,
            ..scenario
        }));
    }
}

#[test]
fn a_server_that_queues_silently_stops_timing_out() {
    let queueing = |scenario: Scenario| Scenario {
        timeout: Some(scenario.latency * 8.0),
        cap: scenario.slots.unwrap() * 32,
        calls: scenario.slots.unwrap() * 400,
        ..scenario
    };
    assert_goal(with_slots(&[1, 4, 16]).map(queueing));
}

#[test]
fn a_limit_that_moves_is_followed() {
    for factor in [0.5, 2.0] {
        let grid = with_slots(&[24]).chain(with_rate(&[20.0]));
        let moving = |scenario: Scenario| {
            let at = f64::from(scenario.calls) / scenario.rate.unwrap_or(24.0 / scenario.latency);
            Scenario {
                change: Some((at, factor)),
                calls: scenario.calls * 4,
                ..scenario
            }
        };
        assert_goal(grid.map(moving));
    }
}

#[test]
fn random_refusals_do_not_collapse_the_limit() {
    for noise in [0.02, 0.1, 0.2] {
        assert_goal(unlimited(&[4, 128]).map(|scenario| Scenario { noise, ..scenario }));
    }
}

#[test]
fn a_limit_is_found_among_random_refusals() {
    for noise in [0.02, 0.05] {
        let grid = with_slots(&[24]).chain(with_rate(&[20.0]));
        assert_scores(
            0.75,
            0.15,
            grid.map(|scenario| Scenario { noise, ..scenario }),
        );
    }
}

#[test]
fn calls_get_through_when_nine_in_ten_are_refused() {
    let scenario = Scenario {
        calls: 20,
        cap: 4,
        latency: 0.01,
        round_trip: 0.001,
        noise: 0.9,
        ..Scenario::default()
    };
    let mut times: Vec<f64> = (0..100).map(|seed| scenario.run(seed).seconds).collect();
    times.sort_by(f64::total_cmp);
    assert!(times[50] < 15.0 && times[95] < 45.0);
}

#[test]
fn plain_aimd_falls_well_short_of_the_learned_limit() {
    let learned = Scenario {
        calls: 1000,
        cap: 128,
        slots: Some(24),
        latency: 0.25,
        ..Scenario::default()
    };
    let plain = Scenario {
        algorithm: RequestAlgorithm::PlainAimd,
        ..learned
    };
    assert!(plain.run(0).of_limit < 0.6 && learned.run(0).of_limit > 0.95);
}
