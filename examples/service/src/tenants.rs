//! The tenants, each with a heap and a budget, and the layer that runs a request in its tenant's.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{LazyLock, Mutex};
use std::task::Poll;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use coreheap::Heap;

/// The budgets add up to more than the process may have, since few tenants use all of theirs.
pub const BUDGET: usize = 160 << 20;

pub struct Tenant {
    pub name: &'static str,
    pub heap: Heap,
    pub values: Mutex<BTreeMap<String, Bytes>>,
    /// A leak, for the profile to find: nothing ever empties it.
    pub deleted: Mutex<Vec<Vec<u8>>>,
}

pub static TENANTS: LazyLock<[Tenant; 3]> = LazyLock::new(|| {
    ["red", "green", "blue"].map(|name| {
        let heap = Heap::new();
        heap.set_budget(Some(BUDGET));
        Tenant { name, heap, values: Mutex::default(), deleted: Mutex::default() }
    })
});

/// Charges a request to the tenant that its path begins with, and cancels it if that goes over its
/// budget. Dropping the handler frees all that it held.
pub async fn charge(mut request: Request, next: Next) -> Response {
    let name = request.uri().path().split('/').nth(1);
    let Some(tenant) = TENANTS.iter().find(|tenant| Some(tenant.name) == name) else {
        return (StatusCode::NOT_FOUND, "no such tenant\n").into_response();
    };
    request.extensions_mut().insert(tenant);
    let mut handler = pin!(tenant.heap.wrap(next.run(request)));
    poll_fn(|context| match handler.as_mut().poll(context) {
        Poll::Pending if tenant.heap.is_over_budget() => {
            Poll::Ready((StatusCode::INSUFFICIENT_STORAGE, "over budget\n").into_response())
        }
        poll => poll,
    })
    .await
}
