//! Whole jobs on simulated clusters, against the least time that any client could take.

use serde_json::{Value, json};

use crate::support::{Ran, Simulation};

#[derive(Clone, Debug)]
struct Cluster {
    /// The mock's `replicas`. Without any, it is a lone server.
    replicas: Value,
    cap: Value,
    slots: u32,
    latency: f64,
    spread: f64,
    read_rate: f64,
    cached_documents: u32,
    document_tokens: u32,
    reports: bool,
    streams: bool,
}

#[derive(Clone, Copy, Debug)]
enum Work {
    Short,
    /// Two questions on one of so many documents, in no order.
    Questions {
        documents: u32,
    },
    /// Four turns on a document of the row's own.
    Dialogues,
}

impl Cluster {
    fn of(speeds: &[f64]) -> Self {
        Self {
            replicas: speeds.iter().map(|speed| json!({"speed": speed})).collect(),
            cap: (64 * speeds.len().max(1)).into(),
            slots: 16,
            latency: 0.05,
            spread: 0.0,
            read_rate: 20_000.0,
            cached_documents: 12,
            document_tokens: 2000,
            reports: true,
            streams: false,
        }
    }

    fn job(&self, work: Work) -> Simulation {
        let reading = json!({
            "tokens_per_second": self.read_rate, "reports": self.reports,
            "cache_tokens": self.cached_documents * (self.document_tokens + 128),
        });
        let script = json!({
            "latency": self.latency, "spread": self.spread, "slots": self.slots, "when_full": "queue",
            "replicas": self.replicas, "reading": reading, "streams": self.streams,
        });
        let mut job = Simulation::new().model("a", 1, script);
        job.models[0]["inference_parameters"]["max_parallel_requests"] = self.cap.clone();
        let ask = |job: Simulation, name: String, prompt: String| {
            job.column(json!({"name": name, "column_type": "llm-text", "model_alias": "a", "prompt": prompt}))
        };
        let text = "word".repeat(self.document_tokens as usize);
        match work {
            Work::Short => job.ask("answer", "a", "id"),
            Work::Questions { documents } => {
                let params = json!({"values": Vec::from_iter(0..documents)});
                job = job.column(json!({"name": "number", "column_type": "sampler", "sampler_type": "category", "params": params}));
                (0..2).fold(job, |job, n| {
                    ask(
                        job,
                        format!("q{n}"),
                        format!("No. {{{{ number }}}}: {text}\n\nQuestion {n} for {{{{ id }}}}?"),
                    )
                })
            }
            Work::Dialogues => (0..4).fold(job, |job, n| {
                let said =
                    String::from_iter((0..n).map(|turn| format!("\nMore?\n{{{{ t{turn} }}}}")));
                ask(
                    job,
                    format!("t{n}"),
                    format!("{{{{ id }}}}: {text}{said}\nMore?"),
                )
            }),
        }
    }

    /// The share of the least time, in which each prefix is read once and no replica that is up is idle.
    fn share(&self, ran: &Ran) -> f64 {
        const STEP: f64 = 0.005;
        let ledger = ran.usage("a").mock.unwrap();
        let reading = ledger.distinct_tokens as f64 / self.read_rate;
        let mut work = reading.max((reading + ledger.busy.as_secs_f64()) / f64::from(self.slots));
        let (replicas, mut seconds) = (self.replicas.as_array().unwrap(), 0.0);
        while work > 0.0 {
            let is_up = |replica: &&Value| {
                let [from, to] = [0, 1].map(|end| replica["down"][end].as_f64().unwrap_or(0.0));
                !(from..to).contains(&seconds)
            };
            let speeds = replicas
                .iter()
                .filter(is_up)
                .map(|it| it["speed"].as_f64().unwrap_or(1.0));
            work -= STEP * speeds.reduce(|a, b| a + b).unwrap_or(1.0);
            seconds += STEP;
        }
        seconds / ran.seconds
    }

    async fn reaches(&self, work: Work, rows: u64) -> f64 {
        let ran = self.job(work).run(rows).await;
        assert_eq!(
            ran.preview.outcome.aggregates.rows_written, rows,
            "{self:?} {work:?}"
        );
        let peak = ran.usage("a").mock.unwrap().peak_in_flight;
        assert!(
            self.cap.as_u64().is_none_or(|cap| u64::from(peak) <= cap),
            "the cap was exceeded"
        );
        self.share(&ran)
    }

    async fn assert_reaches(&self, least: f64, work: Work, rows: u64) {
        let share = self.reaches(work, rows).await;
        assert!(
            share >= least,
            "{share:.2} of the best for {work:?} on {self:?}"
        );
    }
}

/// The tokens that the servers read, over those that they had to.
fn rereading(ran: &Ran) -> f64 {
    let ledger = ran.usage("a").mock.unwrap();
    ledger.read_tokens as f64 / ledger.distinct_tokens as f64
}

fn most_waiters(ran: &Ran) -> u64 {
    ran.preview
        .outcome
        .capacity_plan
        .observed_maxima
        .request_waiters_by_resource["test/a/chat"]
}

#[tokio::test(start_paused = true)]
async fn documents_in_no_order_are_read_once_with_or_without_reports_and_streams() {
    for (speeds, reports, streams) in [
        (&[][..], true, false),
        (&[1.0; 3], false, false),
        (&[1.0, 0.5], false, true),
    ] {
        let cluster = Cluster {
            reports,
            streams,
            cap: 32.into(),
            cached_documents: 8,
            ..Cluster::of(speeds)
        };
        cluster
            .assert_reaches(0.85, Work::Questions { documents: 60 }, 150)
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn each_turn_of_a_dialogue_follows_while_its_document_is_cached() {
    for (speeds, reports) in [(&[][..], true), (&[1.0; 2], false)] {
        let cluster = Cluster {
            reports,
            ..Cluster::of(speeds)
        };
        cluster.assert_reaches(0.8, Work::Dialogues, 100).await;
    }
}

#[tokio::test(start_paused = true)]
async fn under_auto_a_falling_limit_keeps_no_next_turn_waiting() {
    let cluster = Cluster {
        cap: "auto".into(),
        streams: true,
        ..Cluster::of(&[1.0; 3])
    };
    assert!(rereading(&cluster.job(Work::Dialogues).run(250).await) < 1.05);
}

#[tokio::test(start_paused = true)]
async fn replicas_get_work_by_their_speeds_and_a_failed_one_costs_no_row() {
    let cluster = Cluster {
        latency: 0.5,
        slots: 6,
        ..Cluster::of(&[1.0, 2.0, 0.3])
    };
    cluster.assert_reaches(0.85, Work::Short, 800).await;
    let cluster = Cluster {
        replicas: json!([{}, {"down": [3, 9]}, {"down": [5, 999]}]),
        ..cluster
    };
    cluster.assert_reaches(0.88, Work::Short, 600).await;

    let ran = cluster.job(Work::Short).run(600).await;
    let replicas = &ran.preview.outcome.capacity_plan.runtime_snapshot.replicas["test/a"];
    let states = replicas.iter().map(|replica| replica.state.to_string());
    assert_eq!(Vec::from_iter(states), ["up", "up", "down"]);
    assert!(
        (5.0..8.0).contains(&replicas[1].set_aside_seconds),
        "{replicas:?}"
    );
    assert_eq!(
        replicas
            .iter()
            .map(|replica| replica.successes)
            .sum::<u64>(),
        600
    );
}

#[tokio::test(start_paused = true)]
async fn auto_finds_what_a_server_works_on_at_once() {
    for (slots, spread, streams) in [
        (3, 0.0, false),
        (40, 0.0, false),
        (40, 0.6, false),
        (100, 0.6, true),
    ] {
        let cluster = Cluster {
            cap: "auto".into(),
            latency: 2.0,
            slots,
            spread,
            streams,
            ..Cluster::of(&[])
        };
        let ran = cluster.job(Work::Short).run(u64::from(slots) * 30).await;
        let traffic = &ran.preview.outcome.aggregates.endpoints[0].traffic;
        let (share, in_flight) = (cluster.share(&ran), traffic.request_seconds / ran.seconds);
        assert!(
            share > 0.75 && in_flight < 3.5 * f64::from(slots + 1),
            "{share}, {in_flight}: {cluster:?}"
        );
        assert!(
            ran.preview
                .outcome
                .verdict
                .advice
                .starts_with("More requests would only queue")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_never_queues_is_not_held_back_by_uneven_replies() {
    for (speeds, work) in [
        (&[][..], Work::Dialogues),
        (&[], Work::Questions { documents: 500 }),
        (&[1.0; 2], Work::Short),
    ] {
        let wide = Cluster {
            slots: 1000,
            read_rate: 1e9,
            cached_documents: 1000,
            document_tokens: 700,
            ..Cluster::of(speeds)
        };
        let cluster = Cluster {
            latency: 5.0,
            spread: 0.7,
            cap: 24.into(),
            ..wide
        };
        let ran = cluster.job(work).run(400).await;
        let busy = ran.usage("a").mock.unwrap().busy.as_secs_f64();
        assert!(
            busy / 24.0 / ran.seconds > 0.78,
            "{work:?}: {}",
            busy / 24.0 / ran.seconds
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_scattered_prefixes_open_more_rows_than_the_window_has() {
    let cluster = Cluster {
        cap: 8.into(),
        cached_documents: 4,
        document_tokens: 700,
        ..Cluster::of(&[])
    };
    let small_groups = json!({"buffer_size": 10});
    let scattered = cluster
        .job(Work::Questions { documents: 30 })
        .configured(small_groups.clone());
    let ran = scattered.run(200).await;
    assert!(
        rereading(&ran) < 1.6 && most_waiters(&ran) > 300,
        "{}",
        rereading(&ran)
    );
    for work in [
        Work::Questions { documents: 1 },
        Work::Dialogues,
        Work::Short,
    ] {
        let ran = cluster
            .job(work)
            .configured(small_groups.clone())
            .run(60)
            .await;
        assert!(most_waiters(&ran) <= 16, "{work:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_children_of_an_expand_follow_their_parents_document() {
    let cluster = Cluster::of(&[1.0; 3]);
    let mut job = cluster.job(Work::Dialogues);
    let mut child = job.columns.drain(1..).next().unwrap();
    child["prompt"] = format!("{} No. {{{{ n }}}}", child["prompt"].as_str().unwrap()).into();
    job.steps = json!([{"expand": {"times": 5, "as": "n"}}, {"columns": [child]}]);
    assert!(rereading(&job.run(60).await) < 1.1);
}

#[tokio::test(start_paused = true)]
async fn rows_are_the_same_on_any_cluster() {
    let small = |cluster| Cluster {
        document_tokens: 700,
        ..cluster
    };
    let failing = Cluster {
        replicas: json!([{"down": [0.1, 0.5]}, {"speed": 0.2}]),
        streams: true,
        ..Cluster::of(&[])
    };
    for work in [Work::Questions { documents: 9 }, Work::Dialogues] {
        let alone = small(Cluster {
            cap: 1.into(),
            ..Cluster::of(&[])
        })
        .job(work)
        .run(25)
        .await;
        for cluster in [Cluster::of(&[1.0, 3.0]), failing.clone()] {
            assert_eq!(
                small(cluster).job(work).run(25).await.preview.rows,
                alone.preview.rows
            );
        }
    }
}

#[tokio::test(start_paused = true)]
#[ignore = "it prints a table, and takes some minutes"]
async fn survey() {
    type Change = fn(&mut Cluster);
    let four = Cluster::of(&[1.0; 4]);
    let failing = json!([{}, {}, {"down": [2, 6]}, {"down": [4, 999]}]);
    let cases = [
        (
            "documents",
            Cluster::of(&[]),
            Work::Questions { documents: 75 },
            300,
        ),
        (
            "replicas",
            Cluster {
                latency: 0.25,
                ..Cluster::of(&[1.0, 1.0, 0.5, 0.25])
            },
            Work::Short,
            1800,
        ),
        (
            "failover",
            Cluster {
                latency: 0.25,
                replicas: failing,
                ..four.clone()
            },
            Work::Short,
            2000,
        ),
        (
            "affinity",
            four.clone(),
            Work::Questions { documents: 300 },
            1200,
        ),
        (
            "affinity, 30 documents",
            four.clone(),
            Work::Questions { documents: 30 },
            600,
        ),
        (
            "affinity, 1,000 documents",
            four.clone(),
            Work::Questions { documents: 1000 },
            1200,
        ),
        ("dialogues", four, Work::Dialogues, 300),
        (
            "dialogues, one server",
            Cluster::of(&[]),
            Work::Dialogues,
            300,
        ),
    ];
    let changes: [(&str, Change); 12] = [
        ("as it is", |_| {}),
        ("no reports", |it| it.reports = false),
        ("streams", |it| it.streams = true),
        ("cache of 6", |it| it.cached_documents = 6),
        ("cache of 60", |it| it.cached_documents = 60),
        ("reading ÷ 5", |it| it.read_rate /= 5.0),
        ("reading × 5", |it| it.read_rate *= 5.0),
        ("replies × 8", |it| {
            (it.latency, it.cached_documents) = (it.latency * 8.0, 40)
        }),
        ("uneven replies", |it| it.spread = 0.8),
        ("4 slots", |it| it.slots = 4),
        ("48 slots", |it| it.slots = 48),
        ("`auto`", |it| it.cap = "auto".into()),
    ];
    println!(
        "| |{}",
        String::from_iter(cases.iter().map(|(name, ..)| format!(" {name} |")))
    );
    for (name, change) in changes {
        print!("| {name} |");
        for (_, cluster, work, rows) in &cases {
            let mut cluster = cluster.clone();
            change(&mut cluster);
            print!(" {:.2} |", cluster.reaches(*work, *rows).await);
        }
        println!();
    }
}
