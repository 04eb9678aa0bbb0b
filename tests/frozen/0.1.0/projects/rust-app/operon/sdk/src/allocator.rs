//! An allocator for instances that live for one call.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::{Cell, UnsafeCell},
    ptr,
};

const ARENA: usize = 256 << 10;
const STEP: usize = 16;
/// Blocks of up to this many steps come from the arena.
const CLASSES: usize = 256;

/// Cuts small blocks from a fixed arena, and reuses freed ones of the same size. The rest come from [`System`].
///
/// A short call then never grows its memory, which costs the host two changes to its page tables.
#[repr(C, align(16))]
pub struct Allocator {
    arena: UnsafeCell<[u8; ARENA]>,
    used: Cell<usize>,
    /// By size. A free block starts with the address of the next.
    free: [Cell<*mut u8>; CLASSES + 1],
}

// SAFETY: without atomics, WebAssembly has one thread.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
unsafe impl Sync for Allocator {}

impl Allocator {
    #[expect(clippy::new_without_default, reason = "it is made only for a static")]
    pub const fn new() -> Self {
        Self { arena: UnsafeCell::new([0; ARENA]), used: Cell::new(0), free: [const { Cell::new(ptr::null_mut()) }; _] }
    }

    fn start(&self) -> *mut u8 {
        self.arena.get().cast()
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.start().addr()) < ARENA
    }
}

// SAFETY: a block of the arena is aligned to a step, at least as long as its layout, and either in use or on one list.
unsafe impl GlobalAlloc for Allocator {
    #[inline(always)]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let class = layout.size().div_ceil(STEP);
        if let Some(free) = self.free.get(class).filter(|_| layout.align() <= STEP) {
            if !free.get().is_null() {
                return free.replace(unsafe { free.get().cast::<*mut u8>().read() });
            }
            let end = self.used.get() + class * STEP;
            if end <= ARENA {
                return unsafe { self.start().add(self.used.replace(end)) };
            }
        }
        unsafe { System.alloc(layout) }
    }

    #[inline(always)]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.holds(block) {
            unsafe { block.cast::<*mut u8>().write(self.free[layout.size().div_ceil(STEP)].replace(block)) }
        } else {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !self.holds(block) {
            return unsafe { System.realloc(block, layout, size) };
        }
        if size.div_ceil(STEP) == layout.size().div_ceil(STEP) {
            return block;
        }
        unsafe {
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                ptr::copy_nonoverlapping(block, moved, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// Gives a plugin an allocator that makes short calls quicker. Outside WebAssembly it does nothing.
#[macro_export]
macro_rules! quick_allocator {
    () => {
        #[cfg(target_arch = "wasm32")]
        #[global_allocator]
        static OPERON_ALLOCATOR: $crate::Allocator = $crate::Allocator::new();
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_content_through_reuse_growth_and_a_full_arena() {
        let (allocator, mut seed) = (Box::new(Allocator::new()), 1_u64);
        let mut below = |limit: usize| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as usize % limit
        };
        let mut blocks: Vec<(*mut u8, Layout, u8)> = Vec::new();
        for turn in 0..5000 {
            let size = 1 + below([40, 700, 6000][turn % 3]);
            unsafe {
                let (block, layout) = if blocks.len() > below(1000) {
                    let (old, layout, mark) = blocks.swap_remove(below(blocks.len()));
                    assert!(std::slice::from_raw_parts(old, layout.size()).iter().all(|byte| *byte == mark));
                    if below(2) == 0 {
                        allocator.dealloc(old, layout);
                        continue;
                    }
                    let new = allocator.realloc(old, layout, size);
                    assert!(std::slice::from_raw_parts(new, size.min(layout.size())).iter().all(|byte| *byte == mark));
                    (new, Layout::from_size_align(size, layout.align()).unwrap())
                } else {
                    let layout = Layout::from_size_align(size, 1 << below(7)).unwrap();
                    (allocator.alloc(layout), layout)
                };
                assert_eq!(block.addr() % layout.align(), 0);
                block.write_bytes(turn as u8, size);
                blocks.push((block, layout, turn as u8));
            }
        }
        assert!(allocator.used.get() > ARENA - CLASSES * STEP);
    }
}
