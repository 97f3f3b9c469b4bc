//! An HTTP server on loopback, on a thread of its own.

use std::net::SocketAddr;

use axum::handler::Handler;
use tokio::runtime::{Builder, Runtime};

/// It stops when it is dropped.
pub(crate) struct Loopback {
    address: SocketAddr,
    _runtime: Runtime,
}

impl Loopback {
    /// `answer` gets every request, whatever its method and path.
    pub(crate) fn serve<T: 'static>(answer: impl Handler<T, ()>) -> Self {
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let address = listener.local_addr().unwrap();
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self {
            address,
            _runtime: runtime,
        }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }
}
