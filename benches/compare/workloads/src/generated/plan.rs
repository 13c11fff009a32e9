//! What a seed stands for.

use std::fmt;
use std::time::Duration;

use super::Random;

/// The rounds of one run. More of them continue the same workload.
pub const ROUNDS: usize = 16;
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// The work of a whole run, in the nanoseconds that [`Plan::cost`] estimates.
pub(super) const WORK: u64 = 100_000_000;
/// Limits on the live data: all its bytes, and those of its pages that are written.
const MOST_LIVE: u64 = 1 << 30;
const MOST_WRITTEN: u64 = 192 << 20;
/// The distance between written bytes when only a block's first byte is written.
const FIRST_BYTE: usize = 1 << 30;

/// Which blocks are freed when the live data is at its limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lifetime {
    Random,
    Oldest,
    /// The newest, down to a random depth.
    Newest,
    /// All, in the order of their allocation.
    Phases,
    /// All but one in this many, which stay for several phases.
    Survivors(usize),
}

/// How a block reaches its size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Growth {
    None,
    /// By `realloc`, in this many equal steps.
    Steps(usize),
    /// By `realloc` to twice its capacity, whenever it is full.
    Doubling,
    /// By allocating, copying and freeing, in this many equal steps.
    Copies(usize),
    /// By `realloc`, down from this many times the largest size.
    Shrinking(usize),
}

/// Who frees a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sharing {
    /// The thread that allocated it.
    None,
    /// The same, but the process has one more thread, which sleeps.
    IdleThread,
    /// A thread that does nothing else. Each worker has one.
    Consumers,
    /// Whichever thread has it then: the threads pass on their live data after each round.
    Rotation,
}

/// One workload. Its `Display` is a description in one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub(super) seed: usize,
    /// Sizes start here, and each doubling above is as likely as the next.
    smallest: usize,
    /// 0 if all blocks have the same size.
    doublings: u32,
    /// Whether each round keeps to one doubling, and the next round moves on.
    drifts: bool,
    /// The bytes that all threads together keep alive.
    pub(super) live: usize,
    pub(super) lifetime: Lifetime,
    pub(super) growth: Growth,
    /// How many blocks a thread grows in turn.
    pub(super) side_by_side: usize,
    pub(super) is_zeroed: bool,
    /// The distance between written bytes: a power of two.
    pub(super) stride: usize,
    pub(super) threads: usize,
    pub(super) sharing: Sharing,
    /// How long all threads sleep, halfway through a run.
    pub pause: Duration,
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len())]
}

impl Plan {
    pub fn new(seed: usize) -> Self {
        let random = &mut Random::new(seed);
        let largest = random.skewed(64, 512 * MIB);
        let doublings = pick(random, &[0, 1, 1, 2, 4, 8, 16]).min((largest / 8).ilog2());
        let growths = [
            Growth::Steps(pick(random, &[8, 64, 512]).min(largest / 16)),
            Growth::Doubling,
            Growth::Copies(pick(random, &[4, 32])),
            Growth::Shrinking(pick(random, &[1, 4, 16]).min(512 * MIB / largest)),
        ];
        let growth = if random.below(2) == 0 { Growth::None } else { pick(random, &growths) };
        let stride = pick(random, &[1, 1, 1, 1, 4 * KIB, 64 * KIB, 2 * MIB, FIRST_BYTE]);
        let stride = if stride < largest { stride } else { FIRST_BYTE };
        let survivors = Lifetime::Survivors(pick(random, &[8, 100]));
        let (by_chance, oldest, newest) = (Lifetime::Random, Lifetime::Oldest, Lifetime::Newest);
        let threads = pick(random, &[1, 1, 1, 1, 2, 2, 4, 16]);
        let other = if threads == 1 { Sharing::IdleThread } else { Sharing::Rotation };
        let pause = if random.below(20) == 0 { pick(random, &[100, 300, 1200]) } else { 0 };
        let plan = Self {
            seed,
            smallest: largest >> doublings,
            doublings,
            drifts: random.below(3) == 0 && doublings > 1,
            live: random.skewed(MIB, 1024 * MIB).max(largest.saturating_mul(2)),
            lifetime: pick(
                random,
                &[by_chance, by_chance, oldest, newest, Lifetime::Phases, survivors],
            ),
            growth,
            side_by_side: pick(random, &[1, 4, 100]),
            is_zeroed: random.below(4) == 0,
            stride: if matches!(growth, Growth::Copies(_)) { 1 } else { stride },
            threads,
            sharing: pick(
                random,
                &[Sharing::None, Sharing::None, other, other, Sharing::Consumers],
            ),
            pause: Duration::from_millis(pause),
        };
        plan.fitted()
    }

    /// Cuts down what was drawn until a run has the time to replace its live data several times.
    fn fitted(mut self) -> Self {
        let (size, cost) = self.mean_size_and_cost();
        let blocks = WORK / cost;
        let written = self.written(size as usize).max(1);
        let most = (blocks / 4).min(MOST_WRITTEN / written).min(MOST_LIVE / size);
        if most < self.threads as u64 && self.threads > 2 {
            return Self { threads: self.threads / 2, ..self }.fitted();
        }
        if most < self.threads as u64 {
            return Self { smallest: self.smallest / 2, ..self }.fitted();
        }
        let live = (self.live as u64).clamp(self.threads as u64 * size, most * size);
        self.live = live as usize;
        let grows = !matches!(self.growth, Growth::None | Growth::Shrinking(_));
        let room = if grows { live / size / self.threads as u64 } else { 1 };
        self.side_by_side = self.side_by_side.min(room as usize);
        self
    }

    fn mean_size_and_cost(&self) -> (u64, u64) {
        let middles = (0..self.doublings.max(1)).map(|doubling| match self.doublings {
            0 => self.smallest,
            _ => (self.smallest << doubling) / 2 * 3,
        });
        let count = u64::from(self.doublings.max(1));
        let size: u64 = middles.clone().map(|size| size as u64).sum();
        (size / count, middles.map(|size| self.cost(size)).sum::<u64>() / count)
    }

    pub(super) fn largest(&self) -> usize {
        self.smallest << self.doublings
    }

    #[inline]
    pub(super) fn size(&self, round: usize, random: &mut Random) -> usize {
        let doubling = match self.doublings as usize {
            0 => return self.smallest,
            all if self.drifts => round % ROUNDS * all / ROUNDS,
            all => random.below(all),
        };
        let floor = self.smallest << doubling;
        floor + random.below(floor)
    }

    /// About how many bytes of memory the writes to a block make resident.
    #[inline]
    fn written(&self, size: usize) -> u64 {
        let pages = (size >> self.stride.ilog2()) as u64 + 1;
        (pages * 4096).min(size as u64)
    }

    /// A guess at the nanoseconds that a block takes from its allocation to its end. It only sets
    /// the amount of work, which is the same for every allocator.
    #[inline]
    pub(super) fn cost(&self, size: usize) -> u64 {
        let (calls, passes) = match self.growth {
            Growth::None => (1, 1),
            Growth::Steps(steps) => (steps as u64, 2),
            Growth::Doubling => (u64::from(size.ilog2()).saturating_sub(3).max(1), 2),
            Growth::Copies(steps) => (steps as u64, steps as u64 / 2),
            Growth::Shrinking(_) => (2, 1),
        };
        let call = 50 + (size as u64 / 512).min(1000);
        // The pages of a large block are often new, and seldom in the processor's caches.
        let writes = self.written(size) * if size < 4 * MIB { 1 } else { 2 } / 10;
        calls * call + passes * writes + size as u64 / 2048
    }
}

struct Bytes(usize);

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            bytes if bytes < 10 * KIB => write!(out, "{bytes} B"),
            bytes if bytes < 2 * MIB => write!(out, "{} KiB", bytes / KIB),
            bytes => write!(out, "{:.1} MiB", bytes as f64 / MIB as f64),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (smallest, largest) = (Bytes(self.smallest), Bytes(self.largest()));
        match (self.doublings, self.drifts) {
            (0, _) => write!(out, "{smallest}"),
            (_, false) => write!(out, "{smallest} to {largest}"),
            (_, true) => write!(out, "{smallest} drifting to {largest}"),
        }?;
        out.write_str(if self.is_zeroed { ", zeroed" } else { "" })?;
        match self.stride {
            1 => write!(out, ", filled"),
            FIRST_BYTE => write!(out, ", first byte written"),
            stride => write!(out, ", a byte in {} written", Bytes(stride)),
        }?;
        match self.growth {
            Growth::None => Ok(()),
            Growth::Steps(steps) => write!(out, ", grown in {steps} reallocs"),
            Growth::Doubling => write!(out, ", grown by doubling"),
            Growth::Copies(steps) => write!(out, ", grown in {steps} copies"),
            Growth::Shrinking(by) => write!(out, ", shrunk from {}", Bytes(by * self.largest())),
        }?;
        if self.side_by_side > 1 {
            write!(out, ", {} side by side", self.side_by_side)?;
        }
        write!(out, "; {} live, freed ", Bytes(self.live))?;
        match self.lifetime {
            Lifetime::Random => write!(out, "at random"),
            Lifetime::Oldest => write!(out, "oldest first"),
            Lifetime::Newest => write!(out, "newest first"),
            Lifetime::Phases => write!(out, "in phases"),
            Lifetime::Survivors(one_in) => write!(out, "in phases but for 1 in {one_in}"),
        }?;
        write!(out, "; {} thread{}", self.threads, if self.threads > 1 { "s" } else { "" })?;
        out.write_str(match self.sharing {
            Sharing::None => "",
            Sharing::IdleThread => " and an idle one",
            Sharing::Consumers => ", with as many that free",
            Sharing::Rotation => " that swap their data",
        })?;
        if !self.pause.is_zero() {
            write!(out, "; a pause of {:?}", self.pause)?;
        }
        Ok(())
    }
}
