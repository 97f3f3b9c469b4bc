//! What transfers from registries and web servers have in common.

use std::pin::pin;
use std::time::Duration;
use std::{panic, thread};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use warpline_config::Problem;
use warpline_text::{excerpt, root_cause};

/// The max size of a component, in bytes.
pub(crate) const LARGEST_COMPONENT: u64 = 512 << 20;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The waits before each further attempt.
const BACKOFFS: [Duration; 3] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(2),
];

/// Why one attempt failed.
pub(crate) enum Fault {
    /// Another attempt may work, after the wait that the server asked for.
    Passing(Problem, Duration),
    Final(Problem),
}

impl Fault {
    pub(crate) fn broken(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Passing(
            Problem::new(excerpt(&root_cause(error), 200))
                .fix("check the address and your connection"),
            Duration::ZERO,
        )
    }

    pub(crate) fn of_status(status: u16, retry_after: Option<Duration>) -> Self {
        let problem = Problem::new(format!("the server answered with the status {status}"));
        match status {
            408 | 429 | 500.. => Self::Passing(
                problem.fix("try again later"),
                retry_after.unwrap_or_default(),
            ),
            _ => Self::Final(problem.fix("check the address")),
        }
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Final(problem)
    }
}

/// Makes attempts on a thread of its own, since the caller's may already be driving a runtime.
pub(crate) fn run<T: Send>(
    attempt: impl AsyncFn() -> Result<T, Fault> + Sync,
) -> Result<T, Problem> {
    let on_own_thread = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| Problem::new(error.to_string()))?;
        let mut backoffs = BACKOFFS.into_iter();
        let ended = loop {
            match (runtime.block_on(attempt()), backoffs.next()) {
                (Ok(done), _) => break Ok(done),
                (Err(Fault::Passing(problem, asked)), Some(backoff)) if asked <= READ_TIMEOUT => {
                    tracing::warn!("{}; trying again", problem.cause);
                    thread::sleep(backoff.max(asked));
                }
                (Err(Fault::Passing(problem, _) | Fault::Final(problem)), _) => break Err(problem),
            }
        };
        runtime.shutdown_background();
        ended
    };
    thread::scope(|scope| scope.spawn(on_own_thread).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}

/// Reads a component to its end.
pub(crate) async fn collect<E: std::error::Error + 'static>(
    pieces: impl Stream<Item = Result<Bytes, E>>,
) -> Result<Vec<u8>, Fault> {
    let (mut pieces, mut wasm) = (pin!(pieces), Vec::new());
    while let Some(piece) = pieces.next().await {
        wasm.extend_from_slice(&piece.map_err(|error| Fault::broken(&error))?);
        if wasm.len() as u64 > LARGEST_COMPONENT {
            let cause = format!("it is larger than {} MB", LARGEST_COMPONENT >> 20);
            return Err(Problem::new(cause).into());
        }
    }
    Ok(wasm)
}
