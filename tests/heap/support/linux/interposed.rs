//! libc's functions, defined again in this program, so that the heap needs no hook to meet the
//! [`fake`] system. None may allocate from the heap.

use std::ffi::{c_int, c_long, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use libc::{MAP_FAILED, clockid_t, off_t, timespec};
use machine::{fake_clock, fake_cpus};

use super::{fake, set_errno, variable};

/// Defines C functions, in which `$real` calls libc's with the same arguments.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = |$real:ident| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C" fn($($type),*) -> $result;
            static NEXT: OnceLock<Function> = OnceLock::new();
            let name = concat!(stringify!($name), "\0").as_ptr().cast();
            // SAFETY: libc has a function of this name and type, and the caller keeps its contract.
            let $real = || unsafe {
                let find = || std::mem::transmute::<*mut c_void, Function>(libc::dlsym(libc::RTLD_NEXT, name));
                NEXT.get_or_init(find)($($argument),*)
            };
            $body
        }
    )*};
}

fn count_call() {
    fake::MEMORY_CALLS.fetch_add(1, Relaxed);
    fake::OWN_CALLS.set(fake::OWN_CALLS.get() + 1);
}

fn count_returned(bytes: usize) {
    fake::OWN_RETURNED.set(fake::OWN_RETURNED.get().wrapping_add(bytes));
}

/// Counts a memory call, and says whether it is to fail.
fn is_refused(switch: &AtomicBool, error: c_int) -> bool {
    count_call();
    let is_refused = switch.load(Relaxed);
    if is_refused {
        fake::REFUSALS.fetch_add(1, Relaxed);
        set_errno(error);
    }
    is_refused
}

fn counted(result: c_int) -> c_int {
    count_call();
    result
}

interpose! {
    fn sched_getcpu() -> c_int = |real| {
        fake::cpu_count().and_then(|_| fake_cpus::current()).unwrap_or_else(real)
    };

    fn sysconf(name: c_int) -> c_long = |real| {
        fake::cpu_count().and_then(|_| fake_cpus::configuration(name)).unwrap_or_else(real)
    };

    fn mmap(at: *mut c_void, len: usize, access: c_int, flags: c_int, file: c_int, offset: off_t)
        -> *mut c_void = |real| {
        let start = if is_refused(&fake::REFUSES_MAPPINGS, libc::ENOMEM) { MAP_FAILED } else { real() };
        // This is how mappings start where transparent huge pages are set to `always`.
        if start != MAP_FAILED && variable(c"CASE_HUGE_PAGES_ALWAYS").is_some() {
            // SAFETY: the advice changes no contents.
            unsafe { libc::syscall(libc::SYS_madvise, start, len, libc::MADV_HUGEPAGE) };
        }
        start
    };

    fn mremap(at: *mut c_void, len: usize, new_len: usize, flags: c_int, to: *mut c_void)
        -> *mut c_void = |real| {
        let start = if is_refused(&fake::REFUSES_MAPPINGS, libc::ENOMEM) { MAP_FAILED } else { real() };
        fake::REMAPS.fetch_add(usize::from(start != MAP_FAILED), Relaxed);
        start
    };

    fn madvise(at: *mut c_void, len: usize, advice: c_int) -> c_int = |real| {
        fake::BEFORE_ADVICE.get().inspect(|hook| hook());
        count_returned(if advice == libc::MADV_DONTNEED { len } else { 0 });
        if is_refused(&fake::REFUSES_ADVICE, libc::EINVAL) { -1 } else { real() }
    };

    fn munmap(at: *mut c_void, len: usize) -> c_int = |real| {
        count_returned(len);
        counted(real())
    };

    fn mprotect(at: *mut c_void, len: usize, access: c_int) -> c_int = |real| counted(real());

    fn mincore(at: *mut c_void, len: usize, pages: *mut u8) -> c_int = |real| counted(real());

    fn clock_gettime(clock: clockid_t, time: *mut timespec) -> c_int = |real| {
        // SAFETY: the caller's promise.
        unsafe { fake_clock::read(time) }.unwrap_or_else(real)
    };
}
