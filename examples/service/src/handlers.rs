//! The service itself: a cache, and a report that takes as much memory as it is asked to. It uses
//! ordinary collections, which come from the tenant's heap.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Extension, Router};

use crate::tenants::{BUDGET, TENANTS, Tenant};

type Caller = Extension<&'static Tenant>;
type Key = Path<(String, String)>;

pub fn routes() -> Router {
    Router::new()
        .route("/{tenant}/cache/{key}", get(read).put(write).delete(delete))
        .route("/{tenant}/report/{rows}", get(report))
}

async fn read(Extension(tenant): Caller, Path((_, key)): Key) -> Result<Bytes, StatusCode> {
    tenant.values.lock().unwrap().get(&key).cloned().ok_or(StatusCode::NOT_FOUND)
}

async fn write(Extension(tenant): Caller, Path((_, key)): Key, body: Bytes) -> StatusCode {
    // The last quarter of a budget is left for the tenant's requests.
    while tenant.heap.allocated() > BUDGET / 4 * 3 && evict_from(tenant) {}
    relieve_pressure();
    // A copy, since `body` may be part of a larger buffer.
    tenant.values.lock().unwrap().insert(key, Bytes::copy_from_slice(&body));
    StatusCode::NO_CONTENT
}

/// While the process is short of memory, the largest tenant gives up values.
fn relieve_pressure() {
    let has_values = |tenant: &&Tenant| !tenant.values.lock().unwrap().is_empty();
    let largest = || TENANTS.iter().filter(has_values).max_by_key(|it| it.heap.allocated());
    while coreheap::is_under_pressure() && largest().is_some_and(evict_from) {}
}

/// Returns whether there was a value. A real cache would choose the least recently used.
fn evict_from(tenant: &Tenant) -> bool {
    tenant.values.lock().unwrap().pop_first().is_some()
}

async fn delete(Extension(tenant): Caller, Path((_, key)): Key) -> StatusCode {
    let Some(value) = tenant.values.lock().unwrap().remove(&key) else {
        return StatusCode::NOT_FOUND;
    };
    remember_for_undo(&mut tenant.deleted.lock().unwrap(), &value);
    StatusCode::NO_CONTENT
}

#[inline(never)]
fn remember_for_undo(deleted: &mut Vec<Vec<u8>>, value: &[u8]) {
    let mut copy = Vec::with_capacity(value.len());
    copy.extend_from_slice(value);
    deleted.push(copy);
}

async fn report(Path((_, rows)): Path<(String, usize)>) -> String {
    let mut lines = Vec::new();
    for row in 0..rows {
        lines.push(format!("{row:1000}"));
        // A task can be cancelled only where it waits.
        if row % 1000 == 999 {
            relieve_pressure();
            tokio::task::yield_now().await;
        }
    }
    format!("{} bytes\n", lines.iter().map(String::len).sum::<usize>())
}
