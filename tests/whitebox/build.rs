//! Turns on the checker and the probes, for this package alone.

#[path = "../../build.rs"]
mod conditions;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // The source names features of the real package, of which only `heaps` is on here.
    println!("cargo::rustc-check-cfg=cfg(feature, values(any()))");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        conditions::main();
        println!("cargo::rustc-cfg=whitebox");
    } else {
        // Nothing is tested here, so as little as can be is built.
        println!("cargo::rustc-cfg=no_os\ncargo::rustc-cfg=no_rseq\ncargo::rustc-cfg=tiny_backend");
    }
}
