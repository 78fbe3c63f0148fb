//! What a kernel depends on beside its dataflow: the few facts about its arrays that are compiled in.
//!
//! A *dataflow* is the expression graph that a kernel computes for each element. A *tile* is the
//! few neighbouring elements that one GPU thread computes together.

use super::template::Template;
use crate::chunking::{DevicePlan, Strides, Tiling};
use crate::job::{Dataflow, Formula, Job, Port, Role, Term, TermId};
use ndstream_kernels::builtin::pieces::Piece;
use smallvec::SmallVec;

/// The widest access that a GPU thread has.
pub(crate) const VECTOR_BYTES: usize = 16;

/// A stencil's tile has this many rows. They share most of their neighbours, and together keep
/// enough loads in flight to reach the memory's speed.
pub(super) const STENCIL_ROWS: usize = 4;

/// A stencil that reaches this far along a row leaves the ends of the rows to other launches. Testing for those ends would take
/// longer than its arithmetic.
const LEAST_REACH_FOR_SIDES: usize = 5;
/// The rows must then be so many times as long as the reach, so that their ends are a small part of the work.
const LEAST_REACHES_IN_ROW: usize = 16;

/// A kernel has a copy of its dataflow for each element of a tile. Past this many instructions in
/// all, the tile shrinks, so that the kernel compiles sooner. Such a long dataflow is bound by
/// arithmetic, and loses nothing by narrower accesses.
const MOST_INSTRUCTIONS: usize = 1000;

/// A core computes a dataflow of up to this many instructions about as fast as it copies.
const MOST_LIGHT_INSTRUCTIONS: usize = 8;

/// The most blocks that a grid has along each axis. The first is less than CUDA's own limit, so
/// that a thread's number has 32 bits.
pub(super) const MOST_IN_GRID: [usize; 3] = [1 << 23, 65_535, 65_535];

/// All that tells apart the kernels of one dataflow. Lengths, addresses and strides are not part of
/// a variant, since they come with each launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KernelVariant {
    /// The number of a chunk's axes, which is at least 1. Axis 0 is the innermost.
    pub rank: usize,
    /// The columns and the rows that one GPU thread computes.
    pub tile: [usize; 2],
    /// Whether the kernel has a grid-stride loop, so that a grid may have fewer threads than tiles.
    pub is_grid_stride: bool,
    pub ports: Vec<PortVariant>,
    /// The inputs that a tile reads as neighbours in another input.
    pub shifts: Vec<Shift>,
    /// The chunk's axis for each of a read's steps, which count the job's axes from the last
    /// backwards.
    pub stencil_axes: Vec<usize>,
    /// If this is not 0, it is the stencil's reach along a row, and no tile lies that near to the row's ends.
    pub side_reach: usize,
    pub has_constants_in_launch: bool,
    pub constant_words: usize,
    /// How the threads share the lanes, if the dataflow folds, scans or adds to bins.
    pub folding: Option<FoldVariant>,
}

/// A port that has the elements of another, its `base`, a few steps further on. Two slices of an array often do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shift {
    pub port: usize,
    pub base: usize,
    /// The steps along each of a chunk's axes.
    pub steps: SmallVec<[isize; 4]>,
    /// Whether the base, or a shift of it straight up or down, reads the same rows. A wide load of the tile's columns in
    /// those rows then stays inside the array.
    pub has_whole_rows: bool,
}

/// How the threads of a kernel that folds go through a chunk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FoldVariant {
    /// The axes that tell the lanes apart. Axes of length 1 are left out, here and in `folded`.
    pub kept: SmallVec<[usize; 4]>,
    pub folded: SmallVec<[usize; 4]>,
    /// For each port, whether its elements change along a lane.
    pub varies: SmallVec<[bool; 16]>,
    /// Neighbouring threads take this many neighbouring lanes, a *group*, so that their loads
    /// coalesce.
    pub lanes_per_group: usize,
    /// The threads that share one lane, or one part of a long lane.
    pub threads_per_lane: usize,
    /// The tiles that a thread takes in one iteration of its loop.
    pub unroll: usize,
    /// Whether one iteration covers the lane, so that the kernel needs no loop.
    pub holds_lane: bool,
    /// Whether some threads of such a lane have one tile fewer than the others.
    pub has_rest: bool,
    /// The blocks that a multiprocessor must hold at once, if that matters.
    pub blocks: Option<usize>,
    pub binning: Option<Binning>,
}

/// How a GPU's threads add to bins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Binning {
    /// Each warp has bins in shared memory. In the end it stores them, or `adds` them to the port's.
    InWarp { adds: bool },
    /// The threads add integers straight to the port's bins.
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PortVariant {
    Elements(Spacing),
    Window(Spacing),
    Table,
    Index(Spacing),
}

/// How a port's elements lie along a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spacing {
    /// Elements of this size are next to each other, and all rows are aligned alike. So a tile's row
    /// takes one wide access.
    Vectors(usize),
    /// The elements are next to each other, but the rows are not aligned alike.
    Ragged(usize),
    /// One element is broadcast along the row.
    Repeated,
    /// Elements of this size are next to each other down a column, and all columns are aligned alike. So a tile's
    /// column takes one wide access.
    Transposed(usize),
    Strided,
}

impl Spacing {
    /// The spacing of an index that grows by `step` from column to column. It has no memory, and so no alignment.
    pub fn of_index(step: isize) -> Self {
        match step {
            0 => Self::Repeated,
            1 => Self::Ragged(1),
            _ => Self::Strided,
        }
    }
}

impl PortVariant {
    /// The variant for a port in `role`. `spacing` is called only if that role has one.
    pub fn new(role: &Role, spacing: impl FnOnce() -> Spacing) -> Self {
        match role {
            Role::Table { .. } => Self::Table,
            Role::Index => Self::Index(spacing()),
            Role::Window { .. } => Self::Window(spacing()),
            Role::Elements | Role::Accumulator(_) => Self::Elements(spacing()),
        }
    }

    /// The spacing of the port's elements in memory, if it has any there.
    pub fn spacing(self) -> Option<Spacing> {
        if let Self::Elements(spacing) | Self::Window(spacing) = self {
            Some(spacing)
        } else {
            None
        }
    }

    /// The stride along a row, if that is compiled in.
    pub fn fixed_stride(self) -> Option<usize> {
        let (Self::Elements(spacing) | Self::Window(spacing) | Self::Index(spacing)) = self else {
            return None;
        };
        match spacing {
            Spacing::Repeated => Some(0),
            Spacing::Vectors(size) | Spacing::Ragged(size) => Some(size),
            Spacing::Transposed(_) | Spacing::Strided => None,
        }
    }

    pub fn is_window(self) -> bool {
        matches!(self, Self::Window(_))
    }
}

impl KernelVariant {
    pub fn new(
        job: &Job<'_>,
        formula: &Formula,
        tiling: &Tiling,
        device_plan: &DevicePlan,
    ) -> Self {
        let (dataflow, rank, lengths) =
            (&formula.dataflow, tiling.axes.len().max(1), tiling.largest().lengths);
        let stored = dataflow.results.iter().map(|&(term, _)| term);
        // An element that is broadcast along the row, such as the index of a picked row, is loaded once for any tile.
        let is_repeated =
            |port: usize| rank > 1 && device_plan.paths[port].strides_on_device(tiling)[0] == 0;
        let loaded = dataflow.reads().filter(|(_, read)| !is_repeated(read.port));
        let moved = loaded.map(|(term, _)| term).chain(stored);
        let widest =
            moved.map(|term| dataflow.type_of(term).size()).max().unwrap_or(size_of::<f32>());
        // A chunk of one axis keeps its tile however short it is, so that one kernel serves all
        // lengths.
        let columns = (VECTOR_BYTES / widest).max(1).min(if rank > 1 {
            1 << lengths[0].ilog2()
        } else {
            usize::MAX
        });
        let has_window = job.ports.iter().any(|port| port.role.is_window());
        let rows =
            if has_window && rank > 1 { STENCIL_ROWS.min(1 << lengths[1].ilog2()) } else { 1 };

        let spacing = |size: usize, strides: &[isize]| match strides[0] {
            0 if !tiling.axes.is_empty() => Spacing::Repeated,
            stride if stride != size as isize && !tiling.axes.is_empty() => Spacing::Strided,
            _ if size > VECTOR_BYTES => Spacing::Ragged(size),
            _ if strides[1..].iter().any(|stride| stride % (size * columns) as isize != 0) => {
                Spacing::Ragged(size)
            }
            _ => Spacing::Vectors(size),
        };
        let port_variant = |(number, port): (usize, &Port)| {
            PortVariant::new(&port.role, || {
                let strides: Strides = device_plan.paths[number].strides_on_device(tiling);
                match port.role {
                    Role::Index => Spacing::of_index(strides[0]),
                    _ => spacing(port.size, &strides),
                }
            })
        };
        let stepped_axes = dataflow.reads().map(|(_, read)| read.steps.len()).max().unwrap_or(0);
        let wanted = [
            lengths[0].div_ceil(if rank == 1 { 256 } else { 1 }),
            lengths[1],
            lengths[2..].iter().product(),
        ];
        let fits_grid = wanted.iter().zip(MOST_IN_GRID).all(|(&wanted, most)| wanted <= most);
        let mut variant: Self = Self {
            rank,
            tile: [columns, rows],
            // A job that crosses the link may be zero-copy, whose grids are small.
            is_grid_stride: !fits_grid || job.ports.iter().any(Port::is_on_host),
            ports: job.ports.iter().enumerate().map(port_variant).collect(),
            shifts: Vec::new(),
            stencil_axes: (0..stepped_axes)
                .map(|axis| tiling.place_of(axis).unwrap_or(0))
                .collect(),
            side_reach: 0,
            has_constants_in_launch: formula.has_constants_in_launch(),
            constant_words: formula.constants.len(),
            folding: None,
        };
        let stepped = dataflow.reads().filter(|(_, read)| !read.steps.is_empty());
        let reach: usize = stepped
            .map(|(_, read)| variant.steps(&read.steps)[0].unsigned_abs())
            .max()
            .unwrap_or(0);
        if (LEAST_REACH_FOR_SIDES..=lengths[0] / LEAST_REACHES_IN_ROW).contains(&reach) {
            variant.side_reach = reach;
        }
        variant
    }

    /// The variant of a formula that is fused into an operation's kernel. Such a formula is short, has no stencil,
    /// and computes one element at a time.
    pub fn of_single_elements(rank: usize, ports: Vec<PortVariant>, constant_words: usize) -> Self {
        Self {
            rank,
            tile: [1, 1],
            is_grid_stride: false,
            ports,
            shifts: Vec::new(),
            stencil_axes: Vec::new(),
            side_reach: 0,
            has_constants_in_launch: true,
            constant_words,
            folding: None,
        }
    }

    /// The variant that is really compiled, whose tile suits the dataflow's length. It is a separate
    /// step so that a job whose kernel is cached need not count instructions.
    pub fn trimmed(&self, dataflow: &Dataflow) -> Self {
        if self.folding.is_some() {
            return self.clone();
        }
        let copies: usize = 1 << copies_that_fit(dataflow).max(1).ilog2();
        let columns = self.tile[0].min(copies);
        Self { tile: [columns, self.tile[1].min(copies / columns)], ..self.clone() }
    }

    pub fn has_tiles(&self) -> bool {
        self.tile != [1, 1]
            || self.ports.contains(&PortVariant::Elements(Spacing::Vectors(VECTOR_BYTES)))
    }

    pub fn has_strided_port(&self) -> bool {
        self.ports
            .iter()
            .any(|port| matches!(port.spacing(), Some(Spacing::Strided | Spacing::Transposed(_))))
    }

    pub fn has_shifts_between_rows(&self) -> bool {
        self.shifts
            .iter()
            .any(|shift: &Shift| shift.steps[1..].iter().any(|&step: &isize| step != 0))
    }

    /// A read's steps along each of a chunk's axes.
    pub fn steps(&self, from_last: &[isize]) -> Vec<isize> {
        let mut steps = vec![0; self.rank];
        from_last.iter().zip(&self.stencil_axes).for_each(|(step, &axis)| steps[axis] += step);
        steps
    }
}

/// The PTX instructions that a kernel has for each element of a tile.
pub(super) fn instructions(dataflow: &Dataflow) -> usize {
    dataflow.sum_over_terms(instructions_of)
}

/// The PTX instructions of a term, without those of a loop's body.
pub(super) fn instructions_of(term: &Term) -> usize {
    match term {
        Term::Loop(..) => Template::named("while_loop").instructions,
        _ => term.piece().map_or(0, |piece: &Piece| Template::named(piece.name).instructions),
    }
}

/// How many elements a tile has room for. It is 0 if even one element makes a long kernel.
///
/// A term that is the same for all elements, such as a filter's weight, is joined once for the whole tile, and takes no room.
pub(crate) fn copies_that_fit(dataflow: &Dataflow) -> usize {
    let (mut varies, mut shared): (Vec<bool>, usize) =
        (Vec::with_capacity(dataflow.terms.len()), 0);
    for (term, _) in &dataflow.terms {
        let is_shared: bool =
            matches!(term, Term::Constant(_) | Term::Table { .. } | Term::Apply { .. })
                && term.operands().iter().all(|&operand: &TermId| !varies[operand]);
        varies.push(!is_shared);
        shared += if is_shared { instructions_of(term) } else { 0 };
    }
    let for_each: usize = instructions(dataflow) - shared + dataflow.reads().count() / 4;
    let is_stencil: bool = dataflow.reads().any(|(_, read)| !read.steps.is_empty());
    match MOST_INSTRUCTIONS / for_each.max(1) {
        // Tiles need a second kernel for the borders, so a tile of two triples the code, and gains little. A stencil gains
        // more, since only its tiles are spared the tests for edges.
        2 if !is_stencil => 1,
        copies => copies,
    }
}

/// Whether a core computes an element of the job about as fast as it copies one.
pub(crate) fn is_light(job: &Job<'_>) -> bool {
    job.folded.is_empty()
        && job.program.dataflow().is_some_and(|dataflow| {
            !dataflow.has_loop() && instructions(dataflow) <= MOST_LIGHT_INSTRUCTIONS
        })
}
