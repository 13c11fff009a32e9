//! Warning of variables that look like ours and are not.

use crate::sys::{message, process};

const PREFIX: &[u8] = b"COREHEAP_";
const NAMES: [&str; 14] = [
    "HEAP_COUNT",
    "COREHEAP_CACHE",
    "COREHEAP_DECAY",
    "COREHEAP_BACKGROUND",
    "COREHEAP_THP",
    "COREHEAP_LIMIT",
    "COREHEAP_HARD_LIMIT",
    "COREHEAP_RSEQ",
    "COREHEAP_BYPASS",
    "COREHEAP_STATS",
    "COREHEAP_PROFILE",
    "COREHEAP_PROFILE_SAMPLE",
    "COREHEAP_PROFILE_INTERVAL",
    "COREHEAP_PROFILE_SIGNAL",
];
/// The test suite's own variables, which its child processes inherit.
const OF_THE_TESTS: &[u8] = b"COREHEAP_TEST_";
/// More than the longest name above. The rest of a name is neither compared nor shown.
const LONGEST: usize = 48;

pub(super) fn warn_of_unknown() {
    process::for_each_variable_name(&mut |name| {
        let name = name.get(..LONGEST).unwrap_or(name);
        let is_known = NAMES.iter().any(|known| known.as_bytes() == name);
        if without_prefix(name).len() != name.len() && !is_known && !name.starts_with(OF_THE_TESTS)
        {
            let (shown, nearest) = (name.escape_ascii(), nearest(name));
            message::report(format_args!("{shown} is not a setting; the nearest is {nearest}"));
        }
    });
}

fn without_prefix(name: &[u8]) -> &[u8] {
    match name.split_at_checked(PREFIX.len()) {
        Some((start, rest)) if start.eq_ignore_ascii_case(PREFIX) => rest,
        _ => name,
    }
}

fn nearest(name: &[u8]) -> &'static str {
    let name = without_prefix(name);
    let away = |known: &&str| distance(name, without_prefix(known.as_bytes()));
    NAMES.into_iter().min_by_key(away).unwrap_or_default()
}

/// How many letters must be added to `name` or taken from it to give `known`, in any letter case.
fn distance(name: &[u8], known: &[u8]) -> usize {
    // The longest common subsequence of `name` so far with each start of `known`.
    let (mut row, mut common) = ([0u8; LONGEST], 0);
    for letter in name {
        let mut diagonal = 0;
        common = 0;
        for (cell, wanted) in row.iter_mut().zip(known) {
            let is_same = letter.eq_ignore_ascii_case(wanted);
            common = if is_same { diagonal + 1 } else { common.max(*cell) };
            diagonal = core::mem::replace(cell, common);
        }
    }
    name.len() + known.len() - 2 * usize::from(common)
}
