//! The shared library's linker options.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // A preloaded library is otherwise initialised after the program's libraries, whose
        // constructors may allocate, start threads and open other libraries.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,initfirst");
        // Blocks and the purging thread outlive any `dlclose`.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
        // The marks at the ends of a section are not part of the interface.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,start-stop-visibility=hidden");
        // Loading libgcc_s would be a quarter of what the library adds to a small program.
        println!("cargo::rustc-link-lib=static:-bundle,+whole-archive=gcc_eh");
        // `build.sh` gives it a name with a version, and makes the links that such a name needs.
        let name = option_env!("COREHEAP_SONAME").unwrap_or("libcoreheap_malloc.so");
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{name}");
    }
}
