//! The variables that ask for profiles, and for reports while the process runs.

use super::{Complaints, Switch, parse, variable};

/// Calls `arrange` with the name of the files that profiles should go to, if any.
pub(crate) fn with_profile_file(arrange: impl FnOnce(&[u8])) {
    variable::with_value(c"COREHEAP_PROFILE", |value| {
        let complain = |accepted| Complaints::Print.complain(value, accepted, &"none");
        match parse::switch(value.text()) {
            Some(Switch::Off) => {}
            _ if !cfg!(all(feature = "profile-core", target_os = "linux")) => {
                complain("possible in a build without the feature `profile`");
            }
            Some(_) => complain("a file name such as heap.pb.gz"),
            None => arrange(value.path()),
        }
    });
}

/// The mean of the bytes between samples, if it is set.
#[cfg(all(feature = "profile-core", target_os = "linux"))]
pub(crate) fn sample_interval() -> Option<usize> {
    Complaints::Print.read(
        c"COREHEAP_PROFILE_SAMPLE",
        "a size such as 64K or 2MiB",
        &"512KiB",
        |text| parse::bytes(text).filter(|&bytes| bytes != 0),
    )
}
