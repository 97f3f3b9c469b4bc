//! Serves metrics to Prometheus, from a thread of its own so that a scrape never delays a request.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

pub(super) fn serve(port: u16, registry: Registry) -> io::Result<SocketAddr> {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let metrics = move || async move {
        TextEncoder::new()
            .encode_to_string(&registry.gather())
            .map(|text| ([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    let routes = axum::Router::new().route("/metrics", get(metrics));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let serve = move || {
        runtime.block_on(async { axum::serve(TcpListener::from_std(listener)?, routes).await })
    };
    std::thread::Builder::new()
        .name("warpline-metrics".into())
        .spawn(serve)?;
    Ok(address)
}
