//! How the value of [`configure!`](crate::configure) reaches set-up.
//!
//! No constructor is early enough, since the loader and other libraries may allocate before it. So
//! the macro puts a pointer in a section of its own, which the linker gathers and marks the ends
//! of.

use core::hint::black_box;
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use crate::settings::Config;

/// What a word of the section points to, unless it is null.
#[repr(C)]
pub struct Linked {
    /// A program may hold two versions of this crate, with two layouts of `Config`. Each takes only
    /// the entry that starts with the address of its own `EMPTY`.
    owner: &'static AtomicPtr<Linked>,
    config: Config,
}

impl Linked {
    /// For the macro.
    pub const fn new(config: Config) -> Self {
        Self { owner: &EMPTY, config }
    }
}

/// Puts a static in the section. Only a name that starts with `set_` has its ends marked on
/// illumos.
#[doc(hidden)]
#[macro_export]
macro_rules! __in_config_section {
    ($item:item) => {
        #[cfg_attr(windows, unsafe(link_section = ".corehp$b"))]
        #[cfg_attr(
            target_vendor = "apple",
            unsafe(link_section = "__DATA,__coreheap,regular,no_dead_strip")
        )]
        #[cfg_attr(all(unix, not(target_vendor = "apple")), unsafe(link_section = "set_coreheap"))]
        $item
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __link_config {
    ($config:expr) => {
        const _: () = {
            static COREHEAP_LINKED: $crate::__Linked = $crate::__Linked::new($config);
            $crate::__in_config_section! {
                #[used]
                // The name makes a second use an error, and is what that error shows.
                #[unsafe(export_name = "coreheap_configure_may_be_used_only_once")]
                static COREHEAP_ENTRY: ::core::sync::atomic::AtomicPtr<$crate::__Linked> =
                    ::core::sync::atomic::AtomicPtr::new((&raw const COREHEAP_LINKED).cast_mut());
            }
            // Some linkers drop a section that nothing refers to, but all keep the constructors.
            #[used]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(
                all(unix, not(target_vendor = "apple")),
                unsafe(link_section = ".init_array")
            )]
            static COREHEAP_KEEP: extern "C" fn() = {
                extern "C" fn keep() {
                    ::core::hint::black_box(&COREHEAP_ENTRY);
                }
                keep
            };
        };
    };
}

__in_config_section! {
    /// Makes the section exist in a program that does not use the macro.
    static EMPTY: AtomicPtr<Linked> = AtomicPtr::new(ptr::null_mut());
}

#[cfg(unix)]
unsafe extern "C" {
    #[cfg_attr(target_vendor = "apple", link_name = "\x01section$start$__DATA$__coreheap")]
    #[cfg_attr(not(target_vendor = "apple"), link_name = "__start_set_coreheap")]
    static START: usize;
    #[cfg_attr(target_vendor = "apple", link_name = "\x01section$end$__DATA$__coreheap")]
    #[cfg_attr(not(target_vendor = "apple"), link_name = "__stop_set_coreheap")]
    static END: usize;
}

// The linker sorts a section's parts by what follows the dollar, and may put zeroes between them.
#[cfg(windows)]
#[unsafe(link_section = ".corehp$a")]
static START: AtomicPtr<Linked> = AtomicPtr::new(ptr::null_mut());
#[cfg(windows)]
#[unsafe(link_section = ".corehp$c")]
static END: AtomicPtr<Linked> = AtomicPtr::new(ptr::null_mut());

/// The program's defaults, or else the allocator's.
pub(super) fn config() -> Config {
    // The compiler must not take the marks for the separate objects that they are declared as.
    let [start, end] =
        black_box([&raw const START, &raw const END]).map(<*const _>::expose_provenance);
    let ours = black_box(&raw const EMPTY);
    let mut entries = (start..end).step_by(size_of::<usize>()).map(|address| {
        // SAFETY: the section holds nothing but such pointers. Relaxed: nobody writes them.
        unsafe { &*ptr::with_exposed_provenance::<AtomicPtr<Linked>>(address) }
            .load(Ordering::Relaxed)
    });
    // SAFETY: in every version, what an entry points to is static and starts with its owner.
    let linked =
        entries.find(|entry| !entry.is_null() && ptr::eq(unsafe { (**entry).owner }, ours));
    // SAFETY: the owner is this version, so the layout is ours.
    linked.map_or(Config::new(), |linked| unsafe { (*linked).config })
}
