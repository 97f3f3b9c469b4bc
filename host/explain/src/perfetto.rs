//! The joined timeline in Chrome's trace format. Each column and endpoint is a process, whose threads
//! are the slots that its work ran in. Waits overlap freely, so they are asynchronous slices.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufRead, BufWriter, Write};

use serde::Serialize;
use serde_json::{Value, json};
use warpline_telemetry::{
    ColumnId, CorrelatedRuntimeView, EndpointId, Joined, RequestTimeline, TaskTimeline,
};

pub(crate) fn convert(trace: impl BufRead, run_id: &str, out: impl Write) -> io::Result<()> {
    let mut writer = Writer {
        out: BufWriter::new(out),
        written: 0,
        processes: HashMap::new(),
    };
    writer
        .out
        .write_all(br#"{"displayTimeUnit":"ms","traceEvents":["#)?;
    CorrelatedRuntimeView::read_trace(trace, run_id, |view, joined| match joined {
        Joined::Task(task) => writer.task(view, &task),
        Joined::Request(request) => writer.request(view, &request),
        Joined::Pressure {
            at,
            endpoint,
            domain,
            snapshot,
        } => {
            let process = writer.process(view, Owner::Endpoint(endpoint))?;
            let levels = [snapshot.in_flight, snapshot.current_limit, snapshot.waiters];
            let name = domain.into();
            if writer
                .processes
                .entry(Owner::Endpoint(endpoint))
                .or_default()
                .levels
                .insert(name, levels)
                == Some(levels)
            {
                return Ok(());
            }
            let args = json!({"in_flight": levels[0], "limit": levels[1], "waiters": levels[2]});
            writer.write(&Entry {
                args: Some(args),
                ..Entry::new("C", name, process, micros(at))
            })
        }
        _ => Ok(()),
    })?;
    writer.out.write_all(b"\n]}\n")?;
    writer.out.flush()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    Column(ColumnId),
    Endpoint(EndpointId),
}

#[derive(Default)]
struct Process {
    id: usize,
    /// When each thread is next free.
    threads: BTreeSet<(u64, usize)>,
    levels: HashMap<&'static str, [u32; 3]>,
}

#[derive(Serialize)]
struct Entry<'a> {
    ph: &'static str,
    name: &'a str,
    cat: &'static str,
    pid: usize,
    tid: usize,
    ts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id2: Option<LocalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<Value>,
}

/// A plain `id` is global, which would take a wait out of its process.
#[derive(Clone, Copy, Serialize)]
struct LocalId {
    local: u64,
}

impl<'a> Entry<'a> {
    fn new(ph: &'static str, name: &'a str, pid: usize, ts: u64) -> Self {
        Self {
            ph,
            name,
            cat: "warpline",
            pid,
            tid: 0,
            ts,
            dur: None,
            id2: None,
            args: None,
        }
    }
}

fn micros(seconds: f64) -> u64 {
    (seconds * 1e6).round() as u64
}

struct Writer<W: Write> {
    out: BufWriter<W>,
    written: u64,
    processes: HashMap<Owner, Process>,
}

impl<W: Write> Writer<W> {
    fn task(&mut self, view: &CorrelatedRuntimeView, task: &TaskTimeline) -> io::Result<()> {
        let owner = Owner::Column(task.column);
        let process = self.process(view, owner)?;
        let admitted = task
            .dependency_ready
            .map(|ready| ready - task.waits.dependency);
        self.wait(process, "dependency", admitted.zip(task.dependency_ready))?;
        self.wait(process, "ready_queue", task.enqueued.zip(task.selected))?;
        self.wait(
            process,
            "scheduler_admission",
            task.selected.zip(task.worker_spawned),
        )?;
        let args = json!({"task_id": task.task_id, "row_group": task.row_group, "requests": task.requests, "waits": task.waits});
        let span = task.lease_acquired.map(|from| (from, task.lease_released));
        self.work(
            owner,
            view.column(task.column).unwrap_or_default(),
            span,
            args,
        )
    }

    fn request(
        &mut self,
        view: &CorrelatedRuntimeView,
        request: &RequestTimeline,
    ) -> io::Result<()> {
        let owner = Owner::Endpoint(request.endpoint);
        let process = self.process(view, owner)?;
        let cooled = request.wait_started + request.waits.provider_cooldown;
        self.wait(
            process,
            "provider_cooldown",
            Some((request.wait_started, cooled)),
        )?;
        self.wait(
            process,
            "request_admission",
            request.wait_completed.map(|to| (cooled, to)),
        )?;
        let args =
            json!({"task_id": request.task_id, "request_attempt_id": request.request_attempt_id});
        let span = request
            .model_request_started
            .map(|from| (from, from + request.waits.provider_execution));
        self.work(owner, "provider_execution", span, args)
    }

    fn wait(&mut self, process: usize, name: &str, span: Option<(f64, f64)>) -> io::Result<()> {
        let Some((from, to)) = span
            .map(|(from, to)| (micros(from), micros(to)))
            .filter(|(from, to)| from < to)
        else {
            return Ok(());
        };
        let id2 = Some(LocalId {
            local: self.written,
        });
        self.write(&Entry {
            id2,
            ..Entry::new("b", name, process, from)
        })?;
        self.write(&Entry {
            id2,
            ..Entry::new("e", name, process, to)
        })
    }

    /// Work arrives in the order in which it ended, so the thread that came free last before it began
    /// packs it tightest.
    fn work(
        &mut self,
        owner: Owner,
        name: &str,
        span: Option<(f64, f64)>,
        args: Value,
    ) -> io::Result<()> {
        let Some((from, to)) = span.map(|(from, to)| (micros(from), micros(to.max(from)))) else {
            return Ok(());
        };
        let Process { id, threads, .. } = self.processes.entry(owner).or_default();
        let free = threads.range(..=(from, usize::MAX)).next_back().copied();
        let tid = free
            .and_then(|free| threads.take(&free))
            .map_or(threads.len() + 1, |(_, thread)| thread);
        threads.insert((to, tid));
        let entry = Entry {
            tid,
            dur: Some(to - from),
            args: Some(args),
            ..Entry::new("X", name, *id, from)
        };
        self.write(&entry)
    }

    fn process(&mut self, view: &CorrelatedRuntimeView, owner: Owner) -> io::Result<usize> {
        if let Some(process) = self.processes.get(&owner) {
            return Ok(process.id);
        }
        let id = self.processes.len() + 1;
        self.processes.insert(
            owner,
            Process {
                id,
                ..Process::default()
            },
        );
        let name = match owner {
            Owner::Column(column) => view.column(column).map(|name| format!("column {name}")),
            Owner::Endpoint(endpoint) => {
                view.endpoint(endpoint).map(|key| format!("endpoint {key}"))
            }
        };
        self.write(&Entry {
            args: Some(json!({"name": name})),
            ..Entry::new("M", "process_name", id, 0)
        })?;
        Ok(id)
    }

    fn write(&mut self, entry: &Entry<'_>) -> io::Result<()> {
        self.out
            .write_all(if self.written == 0 { b"\n" } else { b",\n" })?;
        self.written += 1;
        Ok(serde_json::to_writer(&mut self.out, entry)?)
    }
}
