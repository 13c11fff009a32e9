//! Parsers for the values of settings: counts, sizes, shares and times.

use crate::settings::limit::Share;
use crate::settings::{Decay, Switch};

/// The value without what editors, shells and `.env` files leave around it.
pub(crate) fn tidy(value: &str) -> &str {
    value.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}

/// Whether `text` is one of the space-separated `words`, in any letter case.
fn is_any(text: &str, words: &str) -> bool {
    words.split(' ').any(|word| word.eq_ignore_ascii_case(text))
}

pub(super) fn means_default(text: &str) -> bool {
    text.is_empty() || is_any(text, "auto default")
}

pub(super) fn means_auto(text: &str) -> bool {
    is_any(tidy(text), "auto")
}

/// What cgroups, systemd and `ulimit` call no limit.
pub(super) fn means_unlimited(text: &str) -> bool {
    is_any(text, "max infinity unlimited")
}

pub(super) fn switch(text: &str) -> Option<Switch> {
    if is_any(text, "on 1 true yes y enable enabled always") {
        Some(Switch::On)
    } else {
        is_any(text, "off 0 false no n disable disabled never none").then_some(Switch::Off)
    }
}

/// A number that may have a fraction, in billionths. It saturates.
#[derive(Clone, Copy)]
struct Decimal(u128);

impl Decimal {
    const ONE: u128 = 1_000_000_000;

    /// Splits `text` into a number and the unit after it.
    fn split(text: &str) -> Option<(Self, &str)> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, '.' | '_'));
        let number = text.strip_suffix(unit)?;
        let (mut value, mut place) = (None, None);
        for byte in number.bytes().filter(|&byte| byte != b'_') {
            let (so_far, digit) = (value.unwrap_or(0u128), u128::from(byte.wrapping_sub(b'0')));
            match (byte, place) {
                (b'.', None) => place = Some(Self::ONE / 10),
                (b'.', Some(_)) => return None,
                (_, None) => {
                    value = Some(so_far.saturating_mul(10).saturating_add(digit * Self::ONE))
                }
                (_, Some(worth)) => {
                    (value, place) = (Some(so_far.saturating_add(digit * worth)), Some(worth / 10))
                }
            }
        }
        Some((Self(value?), unit.trim_start()))
    }

    /// Rounded up, so that only zero gives zero.
    fn times(self, unit: u64) -> u64 {
        u64::try_from(self.0.saturating_mul(unit.into()).div_ceil(Self::ONE)).unwrap_or(u64::MAX)
    }
}

/// A whole number. A negative one gives zero.
pub(super) fn count(text: &str) -> Option<usize> {
    let magnitude = text.strip_prefix('-');
    let (number, unit) = Decimal::split(magnitude.unwrap_or(text))?;
    let is_whole = number.0 % Decimal::ONE == 0 || number.0 == u128::MAX;
    let count = if magnitude.is_some() { 0 } else { number.times(1) };
    (unit.is_empty() && is_whole).then(|| usize::try_from(count).unwrap_or(usize::MAX))
}

fn factor(unit: &str, units: &[(&str, u64)]) -> Option<u64> {
    units.iter().find(|(names, _)| is_any(unit, names)).map(|&(_, factor)| factor)
}

/// A size. Every prefix is binary, as is usual for memory.
pub(super) fn bytes(text: &str) -> Option<usize> {
    const UNITS: &[(&str, u64)] = &[
        ("b byte bytes", 1),
        ("k kb ki kib", 1 << 10),
        ("m mb mi mib", 1 << 20),
        ("g gb gi gib", 1 << 30),
        ("t tb ti tib", 1 << 40),
    ];
    if switch(text) == Some(Switch::Off) {
        return Some(0);
    }
    let (number, unit) = Decimal::split(text)?;
    if unit.is_empty() {
        return count(text);
    }
    Some(usize::try_from(number.times(factor(unit, UNITS)?)).unwrap_or(usize::MAX))
}

/// From 1% to 100%.
pub(super) fn share(text: &str) -> Option<Share> {
    const PERCENT: u32 = Share::WHOLE / 100;
    let (number, unit) = Decimal::split(text)?;
    let share = u32::try_from(number.times(PERCENT.into())).ok()?;
    (unit == "%" && (PERCENT..=Share::WHOLE).contains(&share)).then_some(Share(share))
}

/// A time. Only zero may lack a unit: other allocators disagree on what a bare number means.
pub(super) fn decay(text: &str) -> Option<Decay> {
    const UNITS: &[(&str, u64)] = &[
        ("ms msec millis millisecond milliseconds", 1),
        ("s sec secs second seconds", 1000),
        ("m min mins minute minutes", 60_000),
        ("h hr hrs hour hours", 3_600_000),
    ];
    if is_any(text, "never off inf infinite forever") {
        return Some(Decay::Never);
    }
    let (number, unit) = Decimal::split(text)?;
    let ms = if unit.is_empty() && number.0 == 0 { 0 } else { number.times(factor(unit, UNITS)?) };
    // Seven weeks and more is as good as never.
    Some(u32::try_from(ms).map_or(Decay::Never, Decay::AfterMs))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts() {
        for (text, value) in
            [("4", 4), ("+4", 4), ("004", 4), ("4.0", 4), ("-3", 0), ("1_000", 1000)]
        {
            assert_eq!(count(text), Some(value), "{text}");
        }
        assert_eq!(count("9999999999999999999999999999999999999999999"), Some(usize::MAX));
        for text in ["four", "4.5", "4 5", "1,5", "0x10", "4k", "-", ".", "1.2.3"] {
            assert_eq!(count(text), None, "{text}");
        }
    }

    #[test]
    fn sizes() {
        let right = [
            ("0", 0),
            ("OFF", 0),
            ("4096", 4096),
            ("512K", 512 << 10),
            ("2MiB", 2 << 20),
            ("1.5m", 3 << 19),
        ];
        for (text, value) in right.into_iter().chain([("2 mb", 2 << 20), (".5Gi", 1 << 29)]) {
            assert_eq!(bytes(text), Some(value), "{text}");
        }
        for text in ["-1", "1,5m", "2x", "m", "1.5", "250ms"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    #[test]
    fn shares() {
        for (text, part) in [("80%", 800), ("12.5 %", 125), ("100%", 1000), ("1%", 10)] {
            assert_eq!(share(text).map(|share| share.of(1000)), Some(part), "{text}");
        }
        for text in ["0%", "0.8%", "101%", "-5%", "%", "80", "80%%"] {
            assert!(share(text).is_none(), "{text}");
        }
    }

    #[test]
    fn times() {
        for (text, ms) in [
            ("0", 0),
            ("0s", 0),
            ("250ms", 250),
            ("1.5M", 90_000),
            ("2 Seconds", 2000),
            ("0.1ms", 1),
        ] {
            assert_eq!(decay(text), Some(Decay::AfterMs(ms)), "{text}");
        }
        assert_eq!(decay("Never"), Some(Decay::Never));
        assert_eq!(decay("99999h"), Some(Decay::Never));
        for text in ["5", "-1s", "s", "1 fortnight"] {
            assert_eq!(decay(text), None, "{text}");
        }
    }

    #[test]
    fn surroundings() {
        assert_eq!(tidy("\u{feff} \"4\"\u{a0}\r"), "4");
        assert!(means_default(tidy(" \r")) && means_default("AUTO"));
    }
}
