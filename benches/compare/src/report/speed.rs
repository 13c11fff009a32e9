//! The tables and plots of the timed workloads.

use anyhow::Result;

use super::estimate::Estimate;
use super::markdown::{figure, table};
use super::plots::{Bars, Dots, Folder};
use super::summary::{CPU_TIME, Metric, PEAK_MIB, Summary, TIME};
use crate::allocators::{BASELINE, CONTROL, COREHEAP, GLIBC, PORTABLE};
use crate::kind::Kind;

/// What is compared: a name, a file name, the figure and its unit.
const MEASURES: [(&str, &str, Metric, &str); 2] =
    [("Wall time", "time", TIME, "ns/op"), ("Peak RSS", "peak-rss", PEAK_MIB, "MiB")];

/// The workloads that every allocator runs.
const RUST: &[Kind] = &[Kind::Synthetic, Kind::Application];

const MEANS: [(&str, &[Kind]); 7] = [
    ("Mean, all Rust workloads", RUST),
    ("Mean, Rust loops", &[Kind::Synthetic]),
    ("Mean, Rust libraries", &[Kind::Application]),
    ("Mean, preloaded programs", &[Kind::Preloaded]),
    ("Mean, libraries and programs", &[Kind::Application, Kind::Preloaded]),
    ("Mean, C and C++ loops", &[Kind::Loop]),
    ("Mean, held-out programs", &[Kind::HeldOut]),
];

/// A case or a mean: its name, the reference's own figure, and each allocator's ratio to that.
type Ratios = (String, Option<f64>, Vec<Option<f64>>);

fn ratio_rows(summary: &Summary, metric: Metric) -> Vec<Ratios> {
    let (reference, allocators) = (summary.reference(), || summary.allocators.iter());
    let mut rows = Vec::new();
    for row in &summary.rows {
        let ratios =
            allocators().map(|name| row.ratio(name, reference, metric).map(Estimate::value));
        rows.push((row.case.label(), row.median(reference, metric), ratios.collect()));
    }
    for (label, over) in MEANS {
        if summary.mean(reference, reference, metric, over).is_some() {
            let means = allocators()
                .map(|name| summary.mean(name, reference, metric, over).map(Estimate::value));
            rows.push((label.into(), None, means.collect()));
        }
    }
    rows
}

pub fn ratios(summary: &Summary) -> String {
    let reference = summary.reference();
    let mut text =
        format!("Ratios to {reference}'s. Means are geometric, and count each workload once.\n\n");
    for (name, _, metric, unit) in MEASURES {
        let (corner, last) = (format!("{name}, workload/threads"), format!("1.00 in {unit}"));
        let header =
            [&*corner].into_iter().chain(summary.allocators.iter().copied()).chain([&*last]);
        let rows = ratio_rows(summary, metric).into_iter().map(|(label, own, ratios)| {
            [label].into_iter().chain(ratios.into_iter().chain([own]).map(figure)).collect()
        });
        text += &table(header, rows);
    }
    text
}

fn interval(ratio: Option<Estimate>) -> String {
    ratio.map_or("-".into(), |ratio| ratio.to_string())
}

/// coreheap's means, each with its worst case, its control and its peak RSS.
pub fn headline(summary: &Summary) -> String {
    let reference = summary.reference();
    let row = |&(label, over): &(&str, &[Kind])| {
        let ratios = summary.workloads(over).flatten().filter_map(|row| {
            Some((row.ratio(COREHEAP, reference, TIME)?.value(), row.case.label()))
        });
        let (worst, case) = ratios.max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(vec![
            label.into(),
            summary.workloads(over).count().to_string(),
            summary.mean(COREHEAP, reference, TIME, over)?.to_string(),
            format!("{worst:.2}, {case}"),
            interval(summary.mean(CONTROL, COREHEAP, TIME, over)),
            interval(summary.mean(COREHEAP, GLIBC, PEAK_MIB, over)),
        ])
    };
    let time = format!("Time to {reference}'s");
    let header =
        ["coreheap", "Workloads", &time, "Worst", "Time to its own", "Peak RSS to glibc's"];
    table(header, MEANS.iter().filter_map(row))
}

/// coreheap's times with their intervals, beside those of the control.
pub fn intervals(summary: &Summary) -> String {
    let reference = summary.reference();
    let mut pairs = vec![
        (COREHEAP, reference),
        (COREHEAP, BASELINE),
        (PORTABLE, reference),
        (CONTROL, COREHEAP),
    ];
    pairs.dedup();
    pairs.retain(|(ours, to)| summary.rows.iter().any(|row| row.ratio(ours, to, TIME).is_some()));
    let line = |label: String, ratio: &dyn Fn(&str, &str) -> Option<Estimate>| {
        let ratios: Vec<_> = pairs.iter().map(|(ours, to)| ratio(ours, to)).collect();
        let is_known = ratios.iter().any(Option::is_some);
        is_known.then(|| [label].into_iter().chain(ratios.into_iter().map(interval)).collect())
    };
    let cases = summary
        .rows
        .iter()
        .map(|row| line(row.case.label(), &|ours, to| row.ratio(ours, to, TIME)));
    let means = MEANS
        .map(|(label, over)| line(label.into(), &|ours, to| summary.mean(ours, to, TIME, over)));
    let titles: Vec<_> = pairs.iter().map(|(ours, to)| format!("{ours} to {to}")).collect();
    let header =
        ["Wall time, with 95% intervals"].into_iter().chain(titles.iter().map(|one| &**one));
    table(header, cases.chain(means).flatten())
}

pub fn plots(summary: &Summary, folder: &Folder) -> Result<String> {
    let reference = summary.reference();
    let mut text = String::new();
    for (file, kind, over) in [
        ("means", "Rust workloads", RUST),
        ("means-preloaded", "preloaded programs", &[Kind::Preloaded]),
    ] {
        let panels = MEASURES.map(|(title, _, metric, _)| {
            let mean = |&name| Some((name, summary.mean(name, reference, metric, over)?.value()));
            Bars { title, values: summary.allocators.iter().filter_map(mean).collect() }
        });
        if !panels[0].values.is_empty() {
            let count = summary.workloads(over).count();
            let title =
                format!("Geometric means of {count} {kind}, {reference} = 1 (shorter is better)");
            text += &folder.bars(file, &title, &panels)?;
        }
    }
    for (name, file, metric, _) in MEASURES {
        let rows =
            ratio_rows(summary, metric).into_iter().map(|(label, _, ratios)| (label, ratios));
        let title = format!("{name} as a ratio to {reference}'s (left is better)");
        let dots = Dots { title, series: summary.allocators.clone(), rows: rows.collect() };
        text += &folder.dots(file, &dots)?;
    }
    Ok(text)
}

pub fn details(summary: &Summary) -> String {
    let mut rows = Vec::new();
    for row in &summary.rows {
        for &allocator in &summary.allocators {
            let Some(median) = row.median(allocator, TIME) else { continue };
            let times = row.sorted(allocator, TIME);
            let percent = |time: f64| (time / median - 1.0) * 100.0;
            let of = |metric| row.median(allocator, metric);
            rows.push(vec![
                row.case.label(),
                allocator.into(),
                times.len().to_string(),
                figure(of(|run| run.seconds * 1e3)),
                figure(median),
                format!("{:+.0}% {:+.0}%", percent(times[0]), percent(times[times.len() - 1])),
                figure(of(CPU_TIME)),
                figure(of(PEAK_MIB)),
                figure(of(|run| run.faults as f64)),
            ]);
        }
    }
    let header = "Workload/threads|Allocator|Runs|Run, ms|Wall, ns/op|Fastest, slowest|CPU, ns/op|\
                  Peak RSS, MiB|Page faults";
    table(header.split('|'), rows)
}
