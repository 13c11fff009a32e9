//! Reading one environment variable, and saying what is wrong with it.

use core::ffi::CStr;
use core::fmt::Display;

use super::parse;
use crate::settings::Switch;
use crate::sys::{message, process};

/// A variable that is set.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    name: &'a CStr,
    bytes: &'a [u8],
}

impl<'a> Value<'a> {
    /// The value, trimmed by `parse::tidy`. Invalid UTF-8 gives a text that no parser accepts.
    pub(super) fn text(self) -> &'a str {
        str::from_utf8(self.bytes).map_or("\u{fffd}", parse::tidy)
    }

    /// The same for a path, which need not be UTF-8.
    pub(super) fn path(self) -> &'a [u8] {
        str::from_utf8(self.bytes).map_or(self.bytes, |text| parse::tidy(text).as_bytes())
    }
}

/// Calls `read`, unless the variable is unset or asks for the default.
pub(super) fn with_value<T>(name: &CStr, read: impl FnOnce(Value<'_>) -> T) -> Option<T> {
    process::with_variable(name, |bytes| {
        let value = Value { name, bytes };
        (!parse::means_default(value.text())).then(|| read(value))
    })?
}

/// Whether a bad value is reported on stderr.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Complaints {
    Print,
    Withhold,
}

impl Complaints {
    /// The parsed value of a variable, or `None` if the default applies. The warning for a bad
    /// value shows that default.
    pub(super) fn read<T>(
        self,
        name: &CStr,
        accepted: &str,
        default: &dyn Display,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        with_value(name, |value| {
            let parsed = parse(value.text());
            if parsed.is_none() {
                self.complain(value, accepted, default);
            }
            parsed
        })?
    }

    pub(super) fn switch(self, name: &CStr, default: Switch) -> Switch {
        let is_auto = |value: &[u8]| str::from_utf8(value).is_ok_and(parse::means_auto);
        // Here `auto` is a value of its own, which wins over a program's `On` or `Off`.
        if process::with_variable(name, is_auto) == Some(true) {
            return Switch::Auto;
        }
        self.read(name, "auto, on or off", &default, parse::switch).unwrap_or(default)
    }

    pub(super) fn complain(self, value: Value<'_>, accepted: &str, used: &dyn Display) {
        const LONGEST_SHOWN: usize = 48;
        if self == Self::Print {
            let Value { name, bytes } = value;
            let (shown, more) =
                bytes.get(..LONGEST_SHOWN).map_or((bytes, ""), |start| (start, "..."));
            let (name, shown) = (name.to_bytes().escape_ascii(), shown.escape_ascii());
            message::report(format_args!(
                "{name}=\"{shown}{more}\" is not {accepted}; using {used}"
            ));
        }
    }
}
