//! The two limits, and how they follow from what was asked and from the limit of the cgroup.

/// A limit as it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limit {
    /// A share of the cgroup's limit. It wins, for as long as the cgroup has one.
    pub(super) share: Option<Share>,
    /// `usize::MAX` asks for no limit, and `None` for the default.
    pub(super) bytes: Option<usize>,
}

impl Limit {
    pub(super) const UNSET: Self = Self { share: None, bytes: None };

    pub(super) const fn exactly(bytes: usize) -> Self {
        Self { share: None, bytes: Some(bytes) }
    }

    fn under(self, cgroup: Option<usize>) -> Option<usize> {
        self.share.zip(cgroup).map(|(share, whole)| share.of(whole)).or(self.bytes)
    }
}

/// A part of a whole, in millionths.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Share(pub(super) u32);

impl Share {
    pub(super) const WHOLE: u32 = 1_000_000;

    pub(super) fn of(self, whole: usize) -> usize {
        (whole as u128 * u128::from(self.0) / u128::from(Self::WHOLE)) as usize
    }
}

/// The soft and the hard limit that were asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) soft: Limit,
    pub(super) hard: Limit,
}

impl Limits {
    pub(super) fn depend_on_cgroup(self) -> bool {
        self.soft.bytes.is_none() || self.has_share()
    }

    pub(super) fn has_share(self) -> bool {
        self.soft.share.is_some() || self.hard.share.is_some()
    }

    /// The soft and the hard limit in bytes, with `usize::MAX` for none.
    pub(super) fn under(self, cgroup: Option<usize>) -> (usize, usize) {
        let hard = self.hard.under(cgroup).unwrap_or(usize::MAX);
        // The gap between the two is the program's time to react to pressure.
        let implied = if hard == usize::MAX { hard } else { hard - hard / 8 };
        let soft = match self.soft.under(cgroup) {
            Some(soft) if soft <= hard || soft == usize::MAX => soft,
            // One above the hard limit would give no warning of it.
            Some(_) => implied,
            None => cgroup.map_or(usize::MAX, leave_room).min(implied),
        };
        (soft, hard)
    }
}

/// The heap's part of a cgroup's limit. The cgroup is also charged for code, stacks, page tables,
/// socket buffers and the allocator's records.
fn leave_room(cgroup: usize) -> usize {
    const LEAST_ROOM: usize = 32 << 20;
    cgroup - (cgroup / 8).max(LEAST_ROOM).min(cgroup / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: usize = usize::MAX;

    #[test]
    fn the_rest_of_the_process_gets_an_eighth_or_32_mib_but_at_most_half() {
        for (cgroup, heap) in [(0, 0), (16, 8), (64, 32), (128, 96), (512, 448), (2048, 1792)] {
            assert_eq!(leave_room(cgroup << 20), heap << 20);
        }
    }

    #[test]
    fn a_hard_limit_implies_a_soft_one() {
        let under = |soft, cgroup| Limits { soft, hard: Limit::exactly(800) }.under(cgroup);
        assert_eq!(under(Limit::UNSET, None), (700, 800));
        assert_eq!(under(Limit::UNSET, Some(1000)), (500, 800));
        assert_eq!(under(Limit::UNSET, Some(1500)), (700, 800));
        assert_eq!(under(Limit::exactly(NONE), Some(1000)), (NONE, 800));
        assert_eq!(under(Limit::exactly(801), None), (700, 800));
        assert_eq!(under(Limit::exactly(800), None), (800, 800));
    }

    #[test]
    fn a_share_of_no_cgroup_leaves_the_programs_limit() {
        let half = |bytes| Limit { share: Some(Share(Share::WHOLE / 2)), bytes };
        let limits = Limits { soft: half(Some(100)), hard: half(Some(200)) };
        assert_eq!(limits.under(None), (100, 200));
        assert_eq!(limits.under(Some(1000)), (500, 500));
        assert_eq!(Limits { soft: half(None), hard: half(None) }.under(None), (NONE, NONE));
    }
}
