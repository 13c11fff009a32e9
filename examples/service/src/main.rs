//! A cache service as it would run in production: with a budget for each tenant, a memory limit,
//! Prometheus metrics at `/metrics`, and a heap profile at `/debug/pprof/heap`.
//!
//! ```sh
//! cargo run --release -- 127.0.0.1:3000
//! ```

mod handlers;
mod metrics;
mod tenants;

use std::error::Error;
use std::time::Duration;

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Router, middleware};
use coreheap::{Config, CoreHeap, Scoped, profile};
use tokio::net::TcpListener;

#[global_allocator]
static ALLOC: Scoped = Scoped::new(CoreHeap);

// The environment wins over these. Pressure begins at seven eighths of the hard limit.
coreheap::configure!(Config::new().hard_limit(320 << 20).decay(Some(Duration::from_secs(5))));

fn main() -> Result<(), Box<dyn Error>> {
    profile::start()?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    // A profile shows how the program is built, so keep these routes from the public.
    let routes = Router::new()
        .route("/metrics", get(metrics::serve))
        .route("/debug/pprof/heap", get(heap_profile))
        // pprof asks here for the names that it finds in no file, and gives up on a 404.
        .route("/debug/pprof/symbol", post(()))
        .merge(handlers::routes().layer(middleware::from_fn(tenants::charge)));

    tokio::runtime::Builder::new_multi_thread().enable_io().build()?.block_on(async {
        let listener = TcpListener::bind(&address).await;
        let listener = listener.map_err(|error| format!("cannot listen on {address}: {error}"))?;
        println!("listening on http://{}", listener.local_addr()?);
        Ok(axum::serve(listener, routes).await?)
    })
}

async fn heap_profile() -> Result<Vec<u8>, (StatusCode, String)> {
    let mut body = Vec::new();
    profile::dump(&mut body)
        .map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    Ok(body)
}
