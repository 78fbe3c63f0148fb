//! The loop over a tile's panels.

use super::loader::{Loader, Vector};
use super::method::{Method, Sums, HEIGHT};
use super::panel::{Panel, Position};
use super::results;
use crate::tiled::product::Tile;
use crate::tiled::this_block;
use bytemuck::Zeroable;
use cuda_std::thread::sync_threads_or;

/// The block computes its `tile`. The flags say whether each factor runs along the inner axis in memory.
///
/// # Safety
/// The tile's matrices must be valid, and the launch have the shared memory that `results.rs` names.
#[inline(always)]
pub(super) unsafe fn compute<M: Method, const LEFT_IS_INNER: bool, const RIGHT_IS_INNER: bool>(
    tile: Tile<M::Factor, M::Sum>,
) {
    let are_inner: [bool; 2] = [LEFT_IS_INNER, RIGHT_IS_INNER];
    let mut sums: Sums<M::Sum> = Zeroable::zeroed();
    // SAFETY: the matrices are valid, and the whole block takes the same branch. A walk ends with a barrier.
    unsafe {
        let steps_left: u32 = add_products::<M>(&tile, are_inner, tile.steps, &mut sums);
        if M::DECLINES && steps_left > 0 {
            add_products::<M::Fallback>(&tile, are_inner, steps_left, &mut sums);
        }
        results::store::<M>(&tile, &sums);
    }
}

/// The state of a block's walk along the inner axis.
struct Walk<M: Method> {
    tile: Tile<M::Factor, M::Sum>,
    loaders: [Loader<M::Factor>; 2],
    /// The steps that are left from the panels in the loaders on.
    steps: u32,
    /// Those panels have this many steps. Only the first pair may have fewer than `DEPTH`. The loaders' registers are
    /// then still zero, so the missing steps add nothing, and no later panel needs clearing.
    own_steps: u32,
    /// The byte of shared memory at which those panels are stored.
    start: u32,
    /// Whether the method has taken all that this thread has stored.
    is_accepted: bool,
}

impl<M: Method> Walk<M> {
    const DEPTH: u32 = Loader::<M::Factor>::DEPTH;
    /// A thread has this many vectors of the left factor's panel, and this many of both panels.
    const LEFT_VECTORS: usize = Loader::<M::Factor>::vectors(HEIGHT);
    const VECTORS: usize = Loader::<M::Factor>::vectors(HEIGHT + M::WIDTH);

    #[inline(always)]
    fn bytes(lines: usize) -> u32 {
        (lines * M::STORED_BYTES) as u32 * Self::DEPTH
    }

    #[inline(always)]
    fn panels(&self) -> [Panel; 2] {
        [self.loaders[0].panel(self.start), self.loaders[1].panel(self.start + Self::bytes(HEIGHT))]
    }

    /// The factor of the thread's vector with this `number`, and the vector's number in that factor.
    #[inline(always)]
    fn factor_and_vector(number: usize) -> (usize, usize) {
        if number < Self::LEFT_VECTORS {
            (0, number)
        } else {
            (1, number - Self::LEFT_VECTORS)
        }
    }

    /// # Safety
    /// The loaders must have advanced to panels of the tile's factors.
    #[inline(always)]
    unsafe fn fetch(&mut self, number: usize) {
        let (factor, vector): (usize, usize) = Self::factor_and_vector(number);
        if self.tile.moves(factor) {
            // SAFETY: the factor has the steps that the loader was told of.
            unsafe { self.loaders[factor].fetch(vector) }
        }
    }

    /// Stores the thread's vector with this `number`, and fetches the same one of the next panel.
    ///
    /// # Safety
    /// The loaders must have advanced to the next panels, and no thread be reading the walk's own.
    #[inline(always)]
    unsafe fn hand_on(&mut self, number: usize) {
        let (factor, vector): (usize, usize) = Self::factor_and_vector(number);
        let loader: &Loader<M::Factor> = &self.loaders[factor];
        let words: Vector = if self.tile.has_formula(factor) {
            loader.with_formula(vector, factor, |[line, step]: Position| {
                // A step past the part's end is replaced by its last one.
                let steps_left: u32 = self.steps.saturating_sub(step).max(1);
                let [first_line, step]: [u64; 2] = self.tile.panel_corner(factor, steps_left);
                [first_line + u64::from(line), step]
            })
        } else {
            loader.fetched(vector)
        };
        // SAFETY: no other thread has this vector. The loaders have advanced.
        unsafe {
            self.is_accepted &= M::store(
                words,
                self.panels()[factor],
                loader.position(),
                loader.distance(vector, 0),
            );
            self.fetch(number);
        }
    }

    /// Hands on the share of the vectors that belongs to this `phase`.
    ///
    /// # Safety
    /// The conditions of [`hand_on`](Self::hand_on) must hold.
    #[inline(always)]
    unsafe fn hand_on_share(&mut self, phase: usize) {
        // SAFETY: this function's conditions are the same.
        unrolled!(k < Self::VECTORS / M::PHASES, unsafe {
            self.hand_on(phase * (Self::VECTORS / M::PHASES) + k)
        });
    }

    /// Moves the loaders on by `passed` steps, to panels that have these `steps`.
    #[inline(always)]
    fn advance_loaders(&mut self, passed: u32, steps: u32) {
        unrolled!(factor < 2, self.loaders[factor].advance(passed, steps));
    }

    /// Moves the loaders on to the panels after the walk's own. Those are whole, if there are any.
    #[inline(always)]
    fn advance_past_own(&mut self) {
        self.advance_loaders(
            self.own_steps,
            if self.steps > self.own_steps { Self::DEPTH } else { 0 },
        );
    }

    /// Waits until the block has stored its panels. Returns whether the method has declined any vector.
    #[inline(always)]
    fn has_declined(&self) -> bool {
        if M::DECLINES {
            return sync_threads_or((!self.is_accepted).into()) != 0;
        }
        this_block().sync();
        false
    }
}

/// Adds the products of the tile's last `steps` to `sums`. If the method declines a panel, returns the steps that
/// are left from that one on, and else 0.
///
/// # Safety
/// The whole block must call it, under the conditions of [`compute`], and no thread be reading shared memory.
#[inline(always)]
unsafe fn add_products<M: Method>(
    tile: &Tile<M::Factor, M::Sum>,
    are_inner: [bool; 2],
    steps: u32,
    sums: &mut Sums<M::Sum>,
) -> u32 {
    let loader = |factor: usize, lines: usize| {
        let lines: [u64; 2] = [lines as u64, tile.lines_left(factor)];
        Loader::new(
            tile.factors[factor].starting_at([0, (tile.steps - steps).into()]),
            lines,
            are_inner[factor],
            tile.has_vectors(factor),
        )
    };
    let mut walk: Walk<M> = Walk {
        tile: *tile,
        loaders: [loader(0, HEIGHT), loader(1, M::WIDTH)],
        steps,
        own_steps: (steps - 1) % Walk::<M>::DEPTH + 1,
        start: 0,
        is_accepted: true,
    };
    // SAFETY: the loaders are told how many steps are left, and the whole block takes the same branches. Threads
    // fill one pair of panels while they multiply the other, so one barrier for each pair is enough.
    unsafe {
        walk.advance_loaders(0, walk.own_steps);
        unrolled!(number < Walk::<M>::VECTORS, walk.fetch(number));
        walk.advance_past_own();
        unrolled!(number < Walk::<M>::VECTORS, walk.hand_on(number));
        while !walk.has_declined() && walk.steps > 0 {
            let stored: [Panel; 2] = walk.panels();
            walk.steps -= walk.own_steps;
            walk.own_steps = Walk::<M>::DEPTH;
            walk.start ^= Walk::<M>::bytes(HEIGHT + M::WIDTH);
            walk.advance_past_own();
            // The tensor cores work on one pair of panels while the other units prepare the next.
            unrolled!(phase < M::PHASES, {
                M::multiply(stored, phase, sums);
                walk.hand_on_share(phase);
            });
        }
    }
    walk.steps
}
