//! The statistics page, for Prometheus: the process's figures and each tenant's.

use axum::http::StatusCode;
use prometheus::{GaugeVec, IntCounter, Registry, TextEncoder, opts};

use crate::tenants::{BUDGET, TENANTS};

pub async fn serve() -> Result<String, StatusCode> {
    page().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

fn page() -> prometheus::Result<String> {
    let stats = coreheap::stats();
    let process = GaugeVec::new(opts!("coreheap_bytes", "Where the memory is"), &["kind"])?;
    for (kind, bytes) in [
        ("allocated", stats.allocated as f64),
        ("active", stats.active as f64),
        ("committed", stats.committed as f64),
        ("reclaimable", stats.reclaimable as f64),
        ("limit", coreheap::settings().limit.map_or(f64::INFINITY, |bytes| bytes as f64)),
    ] {
        process.with_label_values(&[kind]).set(bytes);
    }
    let refused = IntCounter::new("coreheap_refused_total", "Requests over the hard limit")?;
    refused.inc_by(stats.refused as u64);

    // `heap` is the tenant's label in a profile.
    let labels = ["tenant", "heap", "kind"];
    let tenants = GaugeVec::new(opts!("tenant_bytes", "What each tenant holds"), &labels)?;
    for tenant in TENANTS.iter() {
        let (heap, id) = (&tenant.heap, tenant.heap.id().to_string());
        let figures = [("allocated", heap.allocated()), ("peak", heap.peak()), ("budget", BUDGET)];
        for (kind, bytes) in figures {
            tenants.with_label_values(&[tenant.name, &id, kind]).set(bytes as f64);
        }
    }

    let registry = Registry::new();
    registry.register(Box::new(process))?;
    registry.register(Box::new(refused))?;
    registry.register(Box::new(tenants))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}
