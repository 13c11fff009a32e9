//! What is in force. The heap's slow paths read each value that can change with one load.

use super::environment::{self, Complaints};
use super::limit::{Limit, Limits};
use super::{Config, Decay, Settings, Sharing, Switch};
use crate::sync::Once;
use crate::sync::atomic::{AtomicUsize, Ordering};
use crate::sys::{cgroup, cpu};

/// Until set-up it is [`Settings::ONE_HEAP`], but for what the program has set.
pub(crate) struct InForce {
    start: Once<(Config, Settings)>,
    /// The decay time in milliseconds, or `None` for never.
    decay: Cell,
    /// A [`Switch`].
    background: Cell,
    limit: Cell,
    hard_limit: Cell,
    // The two limits above follow from `start` and from these three.
    limit_by_setter: Cell,
    hard_limit_by_setter: Cell,
    cgroup: Cell,
}

/// An atomic `Option<usize>`, in which `usize::MAX` is the same as `None`. It holds the number plus
/// one, and 0 until it is first set, so that a heap starts out as zeroes.
struct Cell(AtomicUsize);

impl Cell {
    const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    fn encode(value: Option<usize>) -> usize {
        value.map_or(usize::MAX, |value| value.saturating_add(1))
    }

    /// Relaxed: it guards no data, and the heap may go on with the old value.
    #[inline]
    fn get(&self) -> Option<usize> {
        let stored = self.0.load(Ordering::Relaxed);
        stored.checked_sub(1).filter(|_| stored != usize::MAX)
    }

    /// `None` until it is set, and `usize::MAX` for a value of `None`. SeqCst: see `update_limits`.
    fn latest(&self) -> Option<usize> {
        let stored = self.0.load(Ordering::SeqCst);
        if stored == usize::MAX { Some(stored) } else { stored.checked_sub(1) }
    }

    /// SeqCst: see `update_limits`.
    fn set(&self, value: Option<usize>) {
        self.0.store(Self::encode(value), Ordering::SeqCst);
    }

    /// Relaxed: as for `get`.
    fn set_if_unset(&self, value: Option<usize>) {
        _ = self.0.compare_exchange(0, Self::encode(value), Ordering::Relaxed, Ordering::Relaxed);
    }
}

fn milliseconds(decay: Decay) -> Option<usize> {
    if let Decay::AfterMs(ms) = decay { Some(ms as usize) } else { None }
}

impl Settings {
    /// What `asked` comes to on this machine, without the limits.
    pub(crate) fn on_this_machine(asked: &Config) -> Self {
        let cpus = cpu::possible();
        Self {
            heap_count: asked.arenas_for(cpus),
            cache: asked.cache,
            decay: asked.decay,
            background: asked.background,
            huge_pages: asked.huge_pages,
            rseq: asked.rseq,
            cpus,
            sharing: if asked.heap_count.is_some() { Sharing::Evenly } else { Sharing::Pairs },
            ..Self::ONE_HEAP
        }
    }
}

impl InForce {
    pub(crate) const fn new() -> Self {
        Self {
            start: Once::new(),
            decay: Cell::new(),
            background: Cell::new(),
            limit: Cell::new(),
            hard_limit: Cell::new(),
            limit_by_setter: Cell::new(),
            hard_limit_by_setter: Cell::new(),
            cgroup: Cell::new(),
        }
    }

    /// For set-up. What the program has already set is kept, since set-up may run after a setter or
    /// at the same time.
    pub(crate) fn start(&self, asked: Config, settings: Settings) {
        self.start.try_set(|| (asked, settings));
        self.take_defaults(&asked, &settings);
    }

    fn take_defaults(&self, asked: &Config, settings: &Settings) {
        self.decay.set_if_unset(milliseconds(settings.decay.into()));
        self.background.set_if_unset(Some(settings.background as usize));
        self.read_cgroup(asked);
    }

    /// Lets the child of a `fork` start again, if another thread was in the middle of that.
    ///
    /// # Safety
    /// No other thread is alive.
    pub(crate) unsafe fn outlive_other_threads(&self) {
        // SAFETY: the caller's promise.
        unsafe { self.start.forget_claim() }
    }

    /// The settings as set-up chose them, for those that never change: the arenas, the caches, huge
    /// pages and rseq.
    #[inline]
    pub(crate) fn at_start(&self) -> &Settings {
        self.start.get().map_or(&Settings::ONE_HEAP, |(_, settings)| settings)
    }

    /// What was asked for. `None` before set-up.
    pub(crate) fn asked(&self) -> Option<&Config> {
        self.start.get().map(|(asked, _)| asked)
    }

    /// All of the settings as they are now, even while another thread is setting up.
    pub(crate) fn get(&self) -> Settings {
        let (asked, at_start) = self.start.get().copied().unwrap_or_else(|| {
            let asked = environment::read(Complaints::Withhold);
            (asked, Settings::on_this_machine(&asked))
        });
        if self.hard_limit.latest().is_none() {
            self.take_defaults(&asked, &at_start);
        }
        Settings {
            decay: self.decay().into(),
            background: self.background(),
            limit: self.limit.get(),
            hard_limit: self.hard_limit.get(),
            ..at_start
        }
    }

    #[inline]
    pub(crate) fn decay(&self) -> Decay {
        self.decay.get().map_or(Decay::Never, |ms| Decay::AfterMs(ms as u32))
    }

    pub(crate) fn set_decay(&self, decay: Decay) {
        self.decay.set(milliseconds(decay));
    }

    #[inline]
    pub(crate) fn background(&self) -> Switch {
        match self.background.get() {
            Some(stored) if stored == Switch::Auto as usize => Switch::Auto,
            Some(stored) if stored == Switch::On as usize => Switch::On,
            _ => Switch::Off,
        }
    }

    pub(crate) fn set_background(&self, background: Switch) {
        self.background.set(Some(background as usize));
    }

    /// The soft limit on committed bytes. `usize::MAX` if there is none.
    #[inline]
    pub(crate) fn limit(&self) -> usize {
        self.limit.get().unwrap_or(usize::MAX)
    }

    pub(crate) fn set_limit(&self, limit: Option<usize>) {
        self.limit_by_setter.set(limit);
        self.update_limits(self.asked().unwrap_or(&Config::new()));
    }

    /// The hard limit on committed bytes. `usize::MAX` if there is none.
    #[inline]
    pub(crate) fn hard_limit(&self) -> usize {
        self.hard_limit.get().unwrap_or(usize::MAX)
    }

    pub(crate) fn set_hard_limit(&self, limit: Option<usize>) {
        self.hard_limit_by_setter.set(limit);
        self.update_limits(self.asked().unwrap_or(&Config::new()));
    }

    fn limits(&self, asked: &Config) -> Limits {
        Limits {
            soft: self.limit_by_setter.latest().map_or(asked.limit, Limit::exactly),
            hard: self.hard_limit_by_setter.latest().map_or(asked.hard_limit, Limit::exactly),
        }
    }

    /// The cgroup's files are read only if a limit depends on them. If they cannot be, as after a
    /// `chroot`, the last reading stays.
    fn read_cgroup(&self, asked: &Config) {
        if self.limits(asked).depend_on_cgroup()
            && let Some(limit) = cgroup::memory_limit()
        {
            self.cgroup.set(Some(limit));
        }
        self.update_limits(asked);
    }

    /// Reads the cgroup's limit again, if it has one or the program asked for a share of it. Any
    /// other program may be in a sandbox that forbids opening files, and gains nothing.
    pub(crate) fn follow_cgroup(&self) {
        if let Some((asked, last)) = self.asked().zip(self.cgroup.latest())
            && (last != usize::MAX || self.limits(asked).has_share())
        {
            self.read_cgroup(asked);
        }
    }

    /// Works out the two limits again. Threads may do so at the same time, and take no lock. Every
    /// access is SeqCst, so one that stores a stale result sees the newer input when it looks again.
    fn update_limits(&self, asked: &Config) {
        let work_out = || {
            let cgroup = self.cgroup.latest().filter(|&bytes| bytes != usize::MAX);
            self.limits(self.asked().unwrap_or(asked)).under(cgroup)
        };
        loop {
            let (soft, hard) = work_out();
            self.limit.set(Some(soft));
            self.hard_limit.set(Some(hard));
            if work_out() == (soft, hard) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use core::time::Duration;

    use super::*;

    #[test]
    fn set_up_keeps_what_the_program_has_set() {
        let in_force = InForce::new();
        in_force.set_limit(Some(5 << 20));
        in_force.set_decay(Decay::AfterMs(0));
        let asked =
            Config::new().limit(1 << 29).hard_limit(1 << 30).decay(Some(Duration::from_secs(5)));
        in_force.start(asked, Settings::on_this_machine(&asked));
        assert_eq!((in_force.limit(), in_force.hard_limit()), (5 << 20, 1 << 30));
        assert_eq!(in_force.decay(), Decay::AfterMs(0));
    }

    #[test]
    fn the_implied_soft_limit_follows_the_setters() {
        let in_force = InForce::new();
        in_force.set_hard_limit(Some(800));
        assert_eq!(in_force.limit(), 700);
        in_force.set_hard_limit(None);
        assert_eq!(in_force.limit(), usize::MAX);
        in_force.set_limit(Some(100));
        in_force.set_hard_limit(Some(800));
        assert_eq!(in_force.limit(), 100);
    }
}
