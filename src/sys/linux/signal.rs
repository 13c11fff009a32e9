//! Waking a thread of ours with a signal that the user has chosen.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU32, Ordering};
use core::{mem, ptr};

use super::{futex, keeping_errno};

/// A signal that can be caught, and that does not report a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signal(c_int);

/// 1 from a signal until [`wait`] has seen it. Relaxed throughout: it guards no data.
static HAS_ARRIVED: AtomicU32 = AtomicU32::new(0);

impl Signal {
    /// A name as `kill` takes it, or a number.
    pub(crate) fn named(text: &str) -> Option<Self> {
        const NAMED: [(&str, c_int); 6] = [
            ("USR1", libc::SIGUSR1),
            ("USR2", libc::SIGUSR2),
            ("HUP", libc::SIGHUP),
            ("PROF", libc::SIGPROF),
            ("URG", libc::SIGURG),
            ("WINCH", libc::SIGWINCH),
        ];
        fn after<'a>(start: &str, text: &'a str) -> Option<&'a str> {
            let (head, rest) = text.split_at_checked(start.len())?;
            head.eq_ignore_ascii_case(start).then_some(rest)
        }
        let (name, real_time) =
            (after("SIG", text).unwrap_or(text), libc::SIGRTMIN()..=libc::SIGRTMAX());
        let counted_from = |start: &str, base: c_int| match after(start, name)? {
            "" => Some(base),
            offset => base.checked_add(offset.parse().ok()?).filter(|at| real_time.contains(at)),
        };
        let by_name = NAMED.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        let number = (by_name.map(|&(_, number)| number))
            .or_else(|| counted_from("RTMIN", *real_time.start()))
            .or_else(|| counted_from("RTMAX", *real_time.end()))
            .or_else(|| text.parse().ok())?;
        (real_time.contains(&number) || NAMED.iter().any(|&(_, known)| known == number))
            .then_some(Self(number))
    }

    /// Installs a handler, so that the signal ends a [`wait`] from now on. Returns `false` if the
    /// process already has a handler for it.
    pub(crate) fn catch(self) -> bool {
        let is_free = |handler| [libc::SIG_DFL, libc::SIG_IGN, our_handler()].contains(&handler);
        // SAFETY: zeroes are an action with an empty mask, and the handler is safe at any moment.
        self.handler().is_some_and(is_free)
            && keeping_errno(|| unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                action.sa_sigaction = our_handler();
                action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
                libc::sigaction(self.0, &action, ptr::null_mut()) == 0
            })
    }

    /// Whether the handler is still the one that [`Self::catch`] installed.
    pub(crate) fn is_caught(self) -> bool {
        self.handler() == Some(our_handler())
    }

    fn handler(self) -> Option<libc::sighandler_t> {
        // SAFETY: zeroes are an action, which the call only writes.
        keeping_errno(|| unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            (libc::sigaction(self.0, ptr::null(), &mut action) == 0).then_some(action.sa_sigaction)
        })
    }

    /// Takes it on this thread if it is pending, since the program may block it in all of its own.
    ///
    /// It is blocked again at once. Otherwise a handler that the program installs later would run
    /// on this thread, just when the program has blocked the signal to keep that handler out.
    pub(crate) fn take_if_pending(self) {
        // SAFETY: zeroes are an empty set.
        keeping_errno(|| unsafe {
            let mut set = mem::zeroed();
            libc::sigaddset(&mut set, self.0);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
        });
    }
}

fn our_handler() -> libc::sighandler_t {
    extern "C" fn handler(_: c_int) {
        HAS_ARRIVED.store(1, Ordering::Relaxed);
        futex::wake_one(&HAS_ARRIVED);
    }
    /// The handler's address is stored once, because a function that is named in two places may
    /// have two addresses.
    static HANDLER: extern "C" fn(c_int) = handler;
    *core::hint::black_box(&HANDLER) as libc::sighandler_t
}

/// Sleeps for at most `ms`, and returns whether the signal has come since the last call.
pub(crate) fn wait(ms: u32) -> bool {
    futex::wait_ms(&HAS_ARRIVED, 0, ms);
    HAS_ARRIVED.swap(0, Ordering::Relaxed) != 0
}

#[cfg(test)]
mod tests {
    use super::Signal;

    #[test]
    fn names_are_those_of_kill() {
        extern crate std;
        let number = std::format!("{}", libc::SIGUSR2);
        for text in ["USR2", "sigusr2", "SigUsr2", &number] {
            assert_eq!(Signal::named(text), Some(Signal(libc::SIGUSR2)), "{text}");
        }
        assert_eq!(Signal::named("SIGRTMIN+3"), Some(Signal(libc::SIGRTMIN() + 3)));
        assert_eq!(Signal::named("rtmax"), Some(Signal(libc::SIGRTMAX())));
        for text in ["KILL", "9", "SEGV", "TERM", "0", "32", "RTMIN-22", "RTMIN+99", "SIG", "é"] {
            assert_eq!(Signal::named(text), None, "{text}");
        }
    }
}
