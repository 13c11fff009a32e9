//! Having the system move a long run to where it can grow, without a copy.
//!
//! `mremap` takes one of the system's mappings at a time, and a run may lie in several: the kernel
//! cannot always merge neighbours. So a run is moved piece by piece.

use super::Segments;
use super::space::Space;
use crate::pages::map::{self, Regions};
use crate::pages::{OwnedRun, Tag, backing};
use crate::sys::{Extension, Purpose, memory};
use crate::units::Extent;

impl Segments {
    /// Lengthens a run to `len`, where it lies or elsewhere, with its contents. It never needs
    /// memory for both lengths. Afterwards, also on `Err`, none of its pages is marked dirty.
    pub(crate) fn grow(
        &self,
        run: OwnedRun,
        len: usize,
        align: usize,
    ) -> Result<OwnedRun, OwnedRun> {
        let added = len - run.range().len();
        // The address map's records come first: once the pages have moved, it is too late to fail.
        let regions = Regions::for_len(len);
        backing::forget(&run);
        let result = match regions {
            Some(regions) => self.space.grow(run, len, align).inspect(|run| {
                regions.cover(run.range());
                self.mapped.add(added);
                self.growth.add(added);
            }),
            None => Err(run),
        };
        let (Ok(run) | Err(run)) = &result;
        map::set_tags(run, Tag::Free);
        result
    }
}

impl Space {
    fn grow(&self, run: OwnedRun, len: usize, align: usize) -> Result<OwnedRun, OwnedRun> {
        let old = run.range();
        // SAFETY: the token shows that the pages are ours to move.
        let Some(new) = (unsafe { self.move_pages(old, len, align) }) else { return Err(run) };
        self.note_moved(old, new);
        // SAFETY: the system has put these pages in the place of the token's.
        Ok(unsafe { OwnedRun::new(new) })
    }

    /// # Safety
    /// `old` is the caller's. On `Some` it is not any more.
    unsafe fn move_pages(&self, old: Extent, len: usize, align: usize) -> Option<Extent> {
        // SAFETY: the caller's promise, and each target is a new mapping.
        unsafe {
            let mut last = old;
            while let Some(piece) =
                first_piece(last).filter(|piece| piece.end < old.end - memory::page_size())
            {
                last.start = piece.end;
            }
            match memory::extend(last.pointer(), last.len(), len - (last.start - old.start)) {
                Extension::Done => return Some(Extent::new(old.start, len)),
                Extension::Refused => return None,
                Extension::NoRoom if last == old => return self.move_whole(old, len, align),
                Extension::NoRoom => {}
            }
            let new = self.map_like(old, len, align, Purpose::Addresses)?;
            let mut rest = old;
            while !rest.is_empty() {
                let piece = if rest == last { Some(last) } else { first_piece(rest) };
                let (from, to) = (piece.unwrap_or(rest), new.start + (rest.start - old.start));
                // The system may refuse even so, above all if the process has too many mappings.
                let target = Extent::new(to, from.len()).pointer();
                if piece.is_none()
                    || !memory::relocate(from.pointer(), from.len(), target, from.len())
                {
                    backing::copy(from, to, to);
                    memory::unmap(from.pointer(), from.len());
                }
                rest.start = from.end;
            }
            Some(new)
        }
    }

    /// Moves and lengthens one mapping. Under a limit, that may need the addresses of one size only.
    ///
    /// # Safety
    /// As for [`Self::move_pages`].
    unsafe fn move_whole(&self, old: Extent, len: usize, align: usize) -> Option<Extent> {
        // SAFETY: the caller's promise, and the target is a new mapping.
        unsafe {
            if let Some(new) = self.map_like(old, len, align, Purpose::Placeholder) {
                if memory::relocate(old.pointer(), old.len(), new.pointer(), len) {
                    return Some(new);
                }
                self.note_moved(new, Extent::EMPTY);
            }
            Some(Extent::mapped_at(
                memory::relocate_anywhere(old.pointer(), old.len(), len, align)?,
                len,
            ))
        }
    }
}

/// The longest start of `range`, short of its last page, that lies in one mapping. `None` if the
/// system does not tell.
///
/// # Safety
/// The range is the caller's.
unsafe fn first_piece(range: Extent) -> Option<Extent> {
    let page = memory::page_size();
    // The system checks that the range is one mapping before it finds the next page in the way.
    // SAFETY: the caller's promise. That page is in the range too, so nothing changes.
    let is_one =
        |pages| unsafe { memory::extend(range.pointer(), pages * page, (pages + 1) * page) };
    let (mut good, mut bad) = (0, range.len() / page);
    let mut next = bad.saturating_sub(1);
    while next != good {
        *if is_one(next) == Extension::NoRoom { &mut good } else { &mut bad } = next;
        next = good.midpoint(bad);
    }
    (good != 0).then(|| Extent::new(range.start, good * page))
}
