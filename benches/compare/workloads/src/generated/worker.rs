//! One thread's share of a plan: blocks are allocated, grow, are kept for a while, and go.

use std::collections::VecDeque;

use super::buffer::Buffer;
use super::plan::{Growth, Lifetime, Plan, ROUNDS, WORK};
use super::{Random, Stopwatch};

/// The capacity that a doubling block starts with.
const FIRST_CAPACITY: usize = 16;
/// About how many phases a survivor outlives.
const SURVIVED_PHASES: usize = 3;

pub struct Worker<'a> {
    plan: &'a Plan,
    random: Random,
    /// The work that is left of this round. A large block may take from the next rounds too.
    credit: i64,
    /// Blocks on their way to the size beside them.
    growing: VecDeque<(Buffer, usize)>,
    kept: VecDeque<Buffer>,
    /// The final sizes of `growing` and `kept`, added up.
    bytes: usize,
    survivors: VecDeque<Buffer>,
    surviving_bytes: usize,
    limit: usize,
}

/// Makes a thread's calls to the allocator.
pub trait Caller {
    fn watch(&mut self) -> &mut impl Stopwatch;
    /// Frees the block, or has another thread do so.
    fn discard(&mut self, buffer: Buffer);
}

impl<'a> Worker<'a> {
    pub fn new(plan: &'a Plan, index: usize) -> Self {
        Self {
            plan,
            random: Random::new(plan.seed.wrapping_mul(1000).wrapping_add(index + 1)),
            credit: 0,
            growing: VecDeque::new(),
            kept: VecDeque::new(),
            bytes: 0,
            survivors: VecDeque::new(),
            surviving_bytes: 0,
            limit: plan.live / plan.threads,
        }
    }

    pub fn work(&mut self, round: usize, caller: &mut impl Caller) {
        self.credit += WORK as i64 / (ROUNDS * self.plan.threads) as i64;
        while self.credit > 0 {
            let size = self.plan.size(round, &mut self.random);
            self.credit -= self.plan.cost(size) as i64;
            if self.bytes + size > self.limit {
                self.make_room(size, caller);
            }
            self.bytes += size;
            self.begin(size, caller.watch());
            while self.growing.len() >= self.plan.side_by_side {
                self.grow_next(caller.watch());
            }
        }
    }

    pub fn finish(&mut self, caller: &mut impl Caller) {
        while !self.growing.is_empty() {
            self.grow_next(caller.watch());
        }
        let all = self.kept.drain(..).chain(self.survivors.drain(..));
        all.for_each(|buffer| caller.discard(buffer));
    }

    #[inline]
    fn begin(&mut self, size: usize, watch: &mut impl Stopwatch) {
        let plan = self.plan;
        let capacity = match plan.growth {
            Growth::None => size,
            Growth::Steps(steps) | Growth::Copies(steps) => size.div_ceil(steps),
            Growth::Doubling => FIRST_CAPACITY,
            Growth::Shrinking(by) => by * plan.largest(),
        };
        let tag = self.random.between(1, 255) as u8;
        let mut buffer = Buffer::new(capacity, plan.is_zeroed, plan.stride, tag, watch);
        buffer.write_up_to(capacity.min(size));
        if let Growth::Shrinking(_) = plan.growth {
            buffer.reallocate(size, watch);
        }
        self.queue(buffer, size);
    }

    fn grow_next(&mut self, watch: &mut impl Stopwatch) {
        let Some((mut buffer, size)) = self.growing.pop_front() else { return };
        let step = |steps: usize| size.min(buffer.len() + size.div_ceil(steps));
        match self.plan.growth {
            Growth::Steps(steps) => buffer.reallocate(step(steps), watch),
            Growth::Copies(steps) => buffer.copy_to_new(step(steps), self.plan.is_zeroed, watch),
            _ => buffer.reallocate(2 * buffer.capacity(), watch),
        }
        buffer.write_up_to(buffer.capacity().min(size));
        self.queue(buffer, size);
    }

    #[inline]
    fn queue(&mut self, buffer: Buffer, size: usize) {
        if buffer.len() == size {
            self.kept.push_back(buffer);
        } else {
            self.growing.push_back((buffer, size));
        }
    }

    #[inline]
    fn make_room(&mut self, size: usize, caller: &mut impl Caller) {
        let room = self.limit.saturating_sub(size);
        let goal = match self.plan.lifetime {
            Lifetime::Random | Lifetime::Oldest => room,
            Lifetime::Newest => self.random.below(room),
            Lifetime::Phases | Lifetime::Survivors(_) => 0,
        };
        while self.bytes > goal {
            let next = match self.plan.lifetime {
                Lifetime::Random => self.kept.swap_remove_back(self.random.below(self.kept.len())),
                Lifetime::Newest => self.kept.pop_back(),
                _ => self.kept.pop_front(),
            };
            let Some(buffer) = next else { return };
            self.bytes -= buffer.len();
            match self.plan.lifetime {
                Lifetime::Survivors(one_in) if self.random.below(one_in) == 0 => {
                    self.keep_longer(buffer, one_in, caller);
                }
                _ => caller.discard(buffer),
            }
        }
    }

    fn keep_longer(&mut self, buffer: Buffer, one_in: usize, caller: &mut impl Caller) {
        self.surviving_bytes += buffer.len();
        self.survivors.push_back(buffer);
        while self.surviving_bytes > self.limit / one_in * SURVIVED_PHASES {
            let Some(oldest) = self.survivors.pop_front() else { return };
            self.surviving_bytes -= oldest.len();
            caller.discard(oldest);
        }
    }
}
