//! Any bytes as a script of calls, scopes, migrations and waits. The fuzz targets use it too.

use std::alloc::Layout;

use allocator_api2::alloc::Allocator;
use libc::{fake_clock, fake_cpus, fake_pages};
use whitebox::Heap;
use whitebox::whitebox::{Call, heap_id};

use crate::model::{KIB, Live, MIB, check, configure, layout};

pub const STEP: usize = 6;
const SLOTS: usize = 48;
const HEAPS: usize = 3;
/// Blocks that would take the heap past this are left out.
const MOST_LIVE: usize = 512 * MIB;

/// A machine, and the settings on it.
#[derive(Clone, Debug)]
pub struct Setup {
    pub cpus: usize,
    pub page_size: usize,
    pub settings: String,
}

impl Setup {
    pub fn new(cpus: usize, page_size: usize, settings: &str) -> Self {
        Self { cpus, page_size, settings: settings.to_owned() }
    }

    pub fn apply(&self) {
        fake_cpus::set_count(self.cpus);
        fake_cpus::move_to(0);
        fake_pages::set_size(self.page_size);
        fake_clock::stop();
        configure(&self.settings);
    }
}

/// Moves this thread among the real CPUs, which are the ones that rseq sees.
pub struct RealCpus(Vec<usize>);

impl RealCpus {
    pub fn allowed() -> Self {
        // SAFETY: a set is plain bits, and the call is told its size.
        unsafe {
            let mut set = std::mem::zeroed();
            assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
            Self(
                (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect(),
            )
        }
    }

    /// Moves a thread, or with 0 this one, to the `nth` CPU, counting round.
    pub fn pin(&self, thread: libc::pid_t, nth: usize) {
        Self::confine(thread, &[self.0[nth % self.0.len()]]);
    }

    pub fn unpin(&self) {
        Self::confine(0, &self.0);
    }

    fn confine(thread: libc::pid_t, cpus: &[usize]) {
        // SAFETY: a set is plain bits, and the call is told its size.
        unsafe {
            let mut set = std::mem::zeroed();
            cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
            assert_eq!(libc::sched_setaffinity(thread, size_of_val(&set), &set), 0);
        }
    }
}

/// How much the system is expected to refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusals {
    /// Every allocation succeeds, and `purge` leaves nothing behind.
    None,
    /// Only those that the heap can work around: every allocation succeeds.
    Harmless,
    /// An allocation may fail, but only if it asked for a mapping.
    Mappings,
}

impl Refusals {
    pub fn of(call: Call) -> Self {
        if call == Call::Map { Self::Mappings } else { Self::Harmless }
    }
}

pub struct Player {
    /// Each slot holds blocks that were allocated together.
    slots: Vec<Vec<Live>>,
    /// Handles, each with its heap's budget.
    heaps: [Option<(Heap, usize)>; HEAPS],
    /// The id of the heap whose scope the steps are in.
    scope: Option<u32>,
    cpus: usize,
    real_cpus: Option<RealCpus>,
    pub refusals: Refusals,
    pub nulls: usize,
    /// Addresses that an earlier heap lost to a failing `munmap`.
    lost_before: usize,
    /// Whether alignment uses something up: addresses in 32 bits, or a forced huge page for each block.
    alignment_costs: bool,
}

impl Player {
    pub fn new(setup: &Setup, refusals: Refusals) -> Self {
        let slots = (0..SLOTS).map(|_| Vec::new()).collect();
        let real_cpus = (!setup.settings.contains("RSEQ=off")).then(RealCpus::allowed);
        let lost_before = fake_pages::mapped_bytes() - check([]).address_space;
        let alignment_costs = usize::BITS <= 32 || setup.settings.contains("THP=on");
        Self {
            slots,
            heaps: Default::default(),
            scope: None,
            cpus: setup.cpus,
            real_cpus,
            refusals,
            nulls: 0,
            lost_before,
            alignment_costs,
        }
    }

    /// Plays the script, and checks the whole heap each `interval` steps. Half of those stretches
    /// are in a scope, once there are heaps.
    pub fn play(&mut self, script: &[u8], interval: usize) {
        for steps in script.as_chunks::<STEP>().0.chunks(interval) {
            let heap = self.heaps.get(usize::from(steps[0][1]) % (2 * HEAPS)).cloned().flatten();
            self.scope = heap.as_ref().map(|(heap, _)| heap.id());
            let mut play = || {
                steps.iter().for_each(|&step| self.step(step));
                self.check();
            };
            match heap {
                Some((heap, _)) => heap.scope(play),
                None => play(),
            }
        }
    }

    /// Frees every block.
    pub fn finish(&mut self) {
        self.heaps = Default::default();
        self.slots.iter_mut().flat_map(std::mem::take).for_each(Live::free);
        self.check();
        whitebox::purge();
        let census = check([]);
        assert!(self.refusals != Refusals::None || census.committed == 0, "{census:?}");
        if let Some(real_cpus) = &self.real_cpus {
            real_cpus.unpin();
        }
    }

    fn check(&self) {
        // It waits for a purging thread that is just starting.
        fake_clock::has_purger();
        let census = check(self.slots.iter().flatten());
        if self.refusals == Refusals::None {
            assert_eq!(
                census.address_space + self.lost_before,
                fake_pages::mapped_bytes(),
                "addresses are lost"
            );
        }
    }

    fn step(&mut self, [action, slot, scale, digits, align, extra]: [u8; STEP]) {
        let (slot, size) = (usize::from(slot) % SLOTS, size(scale, digits, extra));
        let layout = layout(size, 1 << if align < 208 { align % 5 } else { align % 24 });
        let maps = Call::Map.count();
        let is_served = match action {
            0..3 => return self.purge(),
            3..15 => {
                fake_clock::pass(u64::from(digits) << (scale % 4));
                return;
            }
            15..25 => return self.migrate(digits),
            25..35 => return self.change_heap(usize::from(extra) % HEAPS, digits, size),
            240.. if self.slots[slot].is_empty() => {
                self.allocate_within_budget(slot, usize::from(extra) % HEAPS, layout)
            }
            _ if self.slots[slot].is_empty() => {
                // Bursts fill spans and overflow caches.
                let room = if self.alignment_costs { layout.pad_to_align().size() } else { size };
                let count =
                    if action < 110 { (usize::from(extra) * 8).min(4 * MIB / room) } else { 1 };
                let make = if action % 4 == 0 { Live::zeroed } else { Live::new };
                let live: usize = self.slots.iter().flatten().map(|live| live.layout.size()).sum();
                let count = if live + size > MOST_LIVE { 0 } else { count.max(1) };
                self.slots[slot] =
                    (0..count).map_while(|nth| make(layout, digits ^ nth as u8)).collect();
                assert!(self.slots[slot].iter().all(|live| heap_id(live.as_ptr()) == self.scope));
                self.slots[slot].len() == count
            }
            35..80 => return self.thin_out(slot, usize::from(digits) + 2),
            80..170 => return self.slots[slot].drain(..).for_each(Live::free),
            _ => {
                let most = if size > 256 * KIB { 1 } else { 8 };
                // Small changes are the ones that happen in place.
                let near = |old: usize| {
                    (old as u64 * (64 + u64::from(digits)) / 160).clamp(1, 96 << 20) as usize
                };
                let resize = |live: &mut Live| {
                    live.resize(if action % 2 == 0 { size } else { near(live.layout.size()) })
                };
                self.slots[slot].iter_mut().take(most).all(resize)
            }
        };
        let has_excuse = self.refusals == Refusals::Mappings && Call::Map.count() > maps;
        assert!(is_served || has_excuse, "{layout:?} failed");
        self.nulls += usize::from(!is_served);
    }

    fn purge(&self) {
        whitebox::purge();
        let may_keep_blocks = self.refusals != Refusals::None || self.scope.is_some();
        assert!(may_keep_blocks || whitebox::stats().cached == 0);
    }

    /// Destroys a heap, gives it a budget, or drops its handle for that of a new one.
    fn change_heap(&mut self, index: usize, choice: u8, size: usize) {
        match (choice % 4, &mut self.heaps[index]) {
            (0, Some((heap, _))) => {
                for slot in &mut self.slots {
                    slot.retain(|live| !heap.contains(live.as_ptr()));
                }
                // SAFETY: its blocks have just been forgotten, and no other thread knows it.
                unsafe { heap.clone().destroy() };
                assert_eq!(heap.allocated(), 0);
            }
            (1 | 2, Some((heap, budget))) => {
                *budget = heap.allocated() + size;
                heap.set_budget(Some(*budget));
            }
            (_, place) => *place = Heap::try_new().map(|heap| (heap, usize::MAX)),
        }
    }

    /// Returns whether it could, or had the budget for an excuse.
    fn allocate_within_budget(&mut self, slot: usize, index: usize, layout: Layout) -> bool {
        let Some((heap, budget)) = self.heaps[index].as_ref().filter(|_| layout.size() < 4 * MIB)
        else {
            return true;
        };
        let fits = heap.allocated() + whitebox::whitebox::usable_size(layout) <= *budget;
        let Ok(block) = heap.allocate(layout) else { return !fits };
        assert!(fits && !heap.is_over_budget() && heap.contains(block.as_ptr()));
        // SAFETY: it is a new block of this layout, and `Scoped` looks up whose it is.
        self.slots[slot].push(unsafe { Live::adopt(block.cast().as_ptr(), layout, index as u8) });
        true
    }

    fn migrate(&self, to: u8) {
        // The last few are no CPU at all, and ids that the machine should not have.
        fake_cpus::move_to(match to {
            253 => -1,
            254 => 4095,
            255 => 1 << 20,
            _ => (usize::from(to) * 101 % self.cpus) as i32,
        });
        // Another CPU may be slow to take us on a busy machine, so this is rarer.
        if let Some(real_cpus) = self.real_cpus.as_ref().filter(|_| to.is_multiple_of(4)) {
            real_cpus.pin(0, usize::from(to / 4));
        }
    }

    /// Frees all but one in `period`, which leaves spans with idle pages.
    fn thin_out(&mut self, slot: usize, period: usize) {
        for (nth, live) in std::mem::take(&mut self.slots[slot]).into_iter().enumerate() {
            if nth % period == 1 { self.slots[slot].push(live) } else { live.free() }
        }
    }
}

/// From 1 byte to 64 MiB. Many lie on a power of two's multiple, or just beside one.
fn size(scale: u8, digits: u8, extra: u8) -> usize {
    let shift = match scale {
        0..80 => 0,
        80..228 => scale % 11,
        228..246 => 11 + scale % 5,
        246.. => 18,
    };
    let offset = [0, 1, (1 << shift) - 1, usize::from(extra) * 257 % (1 << shift)];
    ((usize::from(digits) << shift) + offset[usize::from(extra) % 4]).max(1)
}

/// Plays any bytes on a new heap. The first few choose the machine, the settings and calls to fail.
pub fn run(input: &[u8]) {
    const CALLS: [Call; 5] = [Call::Map, Call::Unmap, Call::Remap, Call::Discard, Call::Advise];
    let Some((&[machine, settings, call, first, count], script)) = input.split_first_chunk() else {
        return;
    };
    let choose = |byte: u8, place: u8| usize::from(byte >> (2 * place) & 3);
    let settings = format!(
        "COREHEAP_BACKGROUND=off HEAP_COUNT={} COREHEAP_RSEQ={} COREHEAP_CACHE={} COREHEAP_DECAY={} \
         COREHEAP_THP={}",
        ["", "1", "2", "128"][choose(machine, 1)],
        ["", "off", "off", "off"][choose(machine, 2)],
        ["", "0", "100", "20K"][choose(settings, 0)],
        ["", "0", "never", "100ms"][choose(settings, 1)],
        ["", "off", "off", "on"][choose(settings, 2)],
    );
    // The page size cannot change, since the address map outlives the heap.
    let setup = Setup::new([2, 4, 16, 256][choose(machine, 0)], 4 * KIB, &settings);
    setup.apply();
    let call = CALLS.get(usize::from(call) % 16);
    call.inspect(|call| call.fail(first.into()..usize::from(first) + usize::from(count)));
    let mut player = Player::new(&setup, call.map_or(Refusals::None, |&call| Refusals::of(call)));
    player.play(script, 16);
    call.inspect(|call| call.fail(0..0));
    player.finish();
    // SAFETY: every block has been freed, and there is no purging thread.
    unsafe { whitebox::whitebox::restart() };
}
