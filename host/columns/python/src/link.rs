//! The socket to the Python process. A thread reads it and another writes it, so a busy interpreter
//! holds up no request.
//!
//! A frame is its [`Kind`] in one byte, a number and the body's length in eight little-endian bytes
//! each, and the body.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use warpline_core::Batch;

use crate::rows;

/// The tasks that are sent in one frame. More would keep Python waiting for the first.
const MOST_TASKS_IN_FRAME: usize = 256;

/// What a frame holds, and what its number is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// JSON about the whole run, in either direction.
    Message = 0,
    /// To Python: [some tasks' rows](rows::encode). The number is the length of the JSON before them.
    Rows = 1,
    /// To Python: the answer to the call of this number.
    Answer = 2,
    /// In either direction: the task of this number is given up.
    Cancel = 3,
    /// From Python: a task asks a model.
    Call = 4,
    /// From Python: a line of JSON for each of a task's rows.
    Results = 5,
    /// From Python: a task has raised an exception.
    Raised = 6,
}

/// What Python says about the whole run. It ends when the link does.
pub type Messages = mpsc::Receiver<Vec<u8>>;

/// The tasks that Python has, by number. `None` once it has gone.
type Tasks = Arc<Mutex<Option<FxHashMap<u64, UnboundedSender<(Kind, Vec<u8>)>>>>>;

/// Dropping it sends what is left, and then closes the socket.
pub struct Link {
    outbox: mpsc::Sender<Outgoing>,
    writer: Option<JoinHandle<()>>,
    tasks: Tasks,
    tasks_begun: AtomicU64,
}

enum Outgoing {
    Frame(Kind, u64, Vec<u8>),
    Task(u64, Batch),
    Close,
}

/// Some rows that Python is working on. Dropping it unfinished cancels that work.
pub(crate) struct Task<'a> {
    link: &'a Link,
    number: u64,
    frames: UnboundedReceiver<(Kind, Vec<u8>)>,
    is_finished: bool,
}

impl Link {
    pub fn open(socket: UnixStream) -> io::Result<(Arc<Self>, Messages)> {
        let tasks = Arc::new(Mutex::new(Some(FxHashMap::default())));
        let ((outbox, outgoing), (heard, messages)) = (mpsc::channel(), mpsc::channel());
        let (reading, waiting) = (socket.try_clone()?, tasks.clone());
        // An error on either thread means that Python has gone, which the tasks then hear.
        thread::Builder::new()
            .name("python-in".into())
            .spawn(move || {
                let _ = read_all(reading, &waiting, &heard);
                waiting.lock().take();
            })?;
        let writer = thread::Builder::new()
            .name("python-out".into())
            .spawn(move || {
                let _ = write_all(&socket, &outgoing);
                let _ = socket.shutdown(Shutdown::Both);
            })?;
        let link = Self {
            outbox,
            writer: Some(writer),
            tasks,
            tasks_begun: AtomicU64::new(0),
        };
        Ok((link.into(), messages))
    }

    /// Sends a message about the whole run. Nobody hearing it is no error here.
    pub fn tell(&self, message: &Value) {
        self.send(Kind::Message, 0, message.to_string().into());
    }

    pub(crate) fn send(&self, kind: Kind, number: u64, body: Vec<u8>) {
        let _ = self.outbox.send(Outgoing::Frame(kind, number, body));
    }

    pub(crate) fn begin(&self, batch: Batch) -> Task<'_> {
        let number = self.tasks_begun.fetch_add(1, Ordering::Relaxed);
        let (sender, frames) = unbounded_channel();
        if let Some(tasks) = &mut *self.tasks.lock() {
            tasks.insert(number, sender);
        }
        let _ = self.outbox.send(Outgoing::Task(number, batch));
        Task {
            link: self,
            number,
            frames,
            is_finished: false,
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = self.outbox.send(Outgoing::Close);
        self.writer.take().map(JoinHandle::join);
    }
}

impl Task<'_> {
    /// `None` if Python has gone.
    pub(crate) async fn next(&mut self) -> Option<(Kind, Vec<u8>)> {
        let (kind, body) = self.frames.recv().await?;
        self.is_finished |= kind != Kind::Call;
        Some((kind, body))
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        (self.link.tasks.lock().as_mut()).map(|tasks| tasks.remove(&self.number));
        if !self.is_finished {
            self.link.send(Kind::Cancel, self.number, Vec::new());
        }
    }
}

fn read_all(socket: UnixStream, tasks: &Tasks, messages: &mpsc::Sender<Vec<u8>>) -> io::Result<()> {
    let mut socket = BufReader::with_capacity(1 << 16, socket);
    loop {
        let (mut kind, mut number, mut length) = ([0], [0; 8], [0; 8]);
        for part in [&mut kind[..], &mut number, &mut length] {
            socket.read_exact(part)?;
        }
        let (length, mut body) = (u64::from_le_bytes(length), Vec::new());
        if (&mut socket).take(length).read_to_end(&mut body)? as u64 != length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let of_tasks = [Kind::Cancel, Kind::Call, Kind::Results, Kind::Raised];
        match of_tasks.into_iter().find(|&known| known as u8 == kind[0]) {
            None => drop(messages.send(body)),
            Some(kind) => {
                let (tasks, number) = (tasks.lock(), u64::from_le_bytes(number));
                let task = tasks.as_ref().and_then(|tasks| tasks.get(&number));
                drop(task.map(|task| task.send((kind, body))));
            }
        }
    }
}

/// Tasks that wait together go in one frame for each column, since Arrow costs little for each more row.
fn write_all(socket: &UnixStream, outgoing: &mpsc::Receiver<Outgoing>) -> io::Result<()> {
    let mut socket = BufWriter::with_capacity(1 << 16, socket);
    let mut gathered = Vec::new();
    while let Ok(first) = outgoing.recv() {
        for item in std::iter::once(first).chain(outgoing.try_iter()) {
            match item {
                Outgoing::Task(number, batch) => gathered.push((number, batch)),
                Outgoing::Frame(kind, number, body) => {
                    // A task must arrive before the frame that cancels it.
                    if kind == Kind::Cancel {
                        write_tasks(&mut socket, &mut gathered)?;
                    }
                    write_frame(&mut socket, kind, number, &body)?;
                }
                Outgoing::Close => return socket.flush(),
            }
            if gathered.len() >= MOST_TASKS_IN_FRAME {
                write_tasks(&mut socket, &mut gathered)?;
            }
        }
        write_tasks(&mut socket, &mut gathered)?;
        socket.flush()?;
    }
    Ok(())
}

fn write_tasks(socket: &mut impl Write, tasks: &mut Vec<(u64, Batch)>) -> io::Result<()> {
    tasks.sort_by(|(_, one), (_, other)| one.column().cmp(other.column()));
    for tasks in tasks.chunk_by(|(_, one), (_, other)| one.column() == other.column()) {
        let (head, body) = rows::encode(tasks).map_err(io::Error::other)?;
        write_frame(socket, Kind::Rows, head as u64, &body)?;
    }
    tasks.clear();
    Ok(())
}

fn write_frame(socket: &mut impl Write, kind: Kind, number: u64, body: &[u8]) -> io::Result<()> {
    let length = (body.len() as u64).to_le_bytes();
    [&[kind as u8][..], &number.to_le_bytes(), &length, body]
        .into_iter()
        .try_for_each(|part| socket.write_all(part))
}
