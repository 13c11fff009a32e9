//! What the process has used so far.

pub fn usage() -> machine::rusage {
    // SAFETY: the record is plain integers, and writable.
    unsafe {
        let mut usage = std::mem::zeroed();
        machine::getrusage(machine::RUSAGE_SELF, &mut usage);
        usage
    }
}

pub fn cpu_time_ms(usage: &machine::rusage) -> u64 {
    let ms = |time: machine::timeval| time.tv_sec as u64 * 1000 + time.tv_usec as u64 / 1000;
    ms(usage.ru_utime) + ms(usage.ru_stime)
}
