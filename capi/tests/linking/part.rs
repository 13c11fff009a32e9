//! Another part of a C program that is written in Rust, with its own copy of the standard library.

#[unsafe(no_mangle)]
extern "C" fn survives_a_panic() -> bool {
    std::panic::set_hook(Box::new(|_| ()));
    std::panic::catch_unwind(|| panic!("on purpose")).is_err()
}
