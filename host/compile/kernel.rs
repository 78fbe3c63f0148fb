//! A closure that is ready for one device, and its launch for each chunk.

use super::blocks::{self, Blocks};
use super::cache::{self, Module};
use super::form::{Form, Spacing};
use super::task::{self, Placed, TaskLayout};
use crate::backend::{Address, FunctionId, Launch, Parameters};
use crate::job::{Formula, Job};
use crate::plan::{DevicePlan, Folding, Lengths, Tiling, WARPS_IN_BLOCK};
use crate::{Device, Error, Result};
use std::sync::Arc;

/// It must outlive the launches that it makes.
pub(crate) struct Compiled<'a> {
    formula: &'a Formula,
    form: Form,
    /// The bytes of an element of each port that is loaded or stored.
    sizes: Vec<usize>,
    function: FunctionId,
    code: Code<'a>,
    /// Whether the driver had to compile it for this job.
    pub is_new: bool,
}

enum Code<'a> {
    Gpu { _module: Arc<Module> },
    Cpu(Box<Blocks<'a>>),
}

impl<'a> Compiled<'a> {
    pub fn new(
        job: &'a Job<'_>,
        formula: &'a Formula,
        tiling: &Tiling,
        device_plan: &DevicePlan,
        device: &Device,
    ) -> Result<Self> {
        let graph = &formula.graph;
        let mut form = Form::new(job, formula, tiling, device_plan);
        if TaskLayout::new(&form).words > task::MOST_WORDS {
            let cure = "make the arrays row-major with `as_standard_layout`";
            return Err(Error::Unsupported { what: "a closure with so many strided axes", cure });
        }
        let mut sizes = vec![0; job.ports.len()];
        let stored = graph.results.iter().copied().filter(|_| graph.fold.is_none());
        for (node, port) in graph.reads().map(|(node, read)| (node, read.port)).chain(stored) {
            sizes[port] = graph.type_of(node).size();
        }

        let (function, code, is_new) = if device.info().is_gpu() {
            let (module, is_new) = cache::module(device, graph, &form)?;
            form.lanes = module.lanes;
            (module.function, Code::Gpu { _module: module }, is_new)
        } else {
            let function = device.function(&blocks::KERNEL, &Parameters::new())?;
            let largest = tiling.largest().len();
            (function, Code::Cpu(Box::new(Blocks::new(job, formula, &form, largest))), false)
        };
        Ok(Self { formula, form, sizes, function, code, is_new })
    }

    /// The launch for a chunk of `lengths`, in a grid of about `most_threads` at most. If the graph
    /// folds, it leaves so many partial totals. `constants` is where the device holds the job's.
    pub fn launch(
        &self,
        lengths: &Lengths,
        ports: &[Placed],
        constants: Address,
        most_threads: usize,
    ) -> (Launch, usize) {
        let address = match &self.code {
            Code::Gpu { .. } => constants,
            Code::Cpu(blocks) => std::ptr::from_ref::<Blocks<'_>>(blocks) as Address,
        };
        let mut words = task::words(&self.form, &self.sizes, address, lengths, ports);
        if self.form.has_constants_in_launch {
            words.extend_from_slice(&self.formula.constants);
        }
        let most_blocks = match self.formula.graph.fold {
            Some(_) => Folding::of_warps(lengths.iter().product()).len / WARPS_IN_BLOCK,
            None => most_threads.div_ceil(Launch::BLOCK as usize),
        };
        let wanted = [words[task::GROUPS] as usize, lengths[1], words[task::PLANES] as usize];
        let (grid, block) = geometry(&self.form, wanted, most_blocks);
        let partials = match self.code {
            Code::Gpu { .. } => {
                grid.iter().map(|&len| len as usize).product::<usize>() * WARPS_IN_BLOCK
            }
            Code::Cpu(_) => 1,
        };
        let parameters = Parameters::of_words(&words);
        (Launch { function: self.function, grid, block, shared_bytes: 0, parameters }, partials)
    }
}

/// The grid and the block for `wanted` threads along each axis. The kernel loops over the rest.
fn geometry(form: &Form, wanted: [usize; 3], mut most_blocks: usize) -> ([u32; 3], [u32; 3]) {
    const THREADS: usize = Launch::BLOCK as usize;
    const MOST_IN_GRID: [usize; 3] = [i32::MAX as usize, 65_535, 65_535];
    // A block that covers a tile finds a stencil's neighbours, and the rest of each cache line of a
    // transposed array, in its own cache.
    let is_strided = form.ports.iter().any(|port| port.spacing() == Spacing::Strided);
    let has_window = form.ports.iter().any(|port| port.is_window());
    let most_in_block = match (is_strided, has_window) {
        (true, _) => [(32 / form.lanes).max(2), THREADS, 64],
        (_, true) if wanted[2] > 1 => [32, 4, 64],
        (_, true) => [32, THREADS, 64],
        _ => [THREADS, THREADS, 64],
    };
    let mut block = [1; 3];
    for limits in [most_in_block, [THREADS, THREADS, 64]] {
        for axis in 0..3 {
            let room = THREADS / block.iter().product::<usize>() * block[axis];
            block[axis] = wanted[axis].min(limits[axis]).min(room).next_power_of_two();
        }
    }
    // Folding needs whole warps.
    block[0] *= THREADS / block.iter().product::<usize>();

    let grid = [0, 1, 2].map(|axis| {
        let blocks = wanted[axis].div_ceil(block[axis]).min(MOST_IN_GRID[axis]).min(most_blocks);
        most_blocks /= blocks;
        blocks as u32
    });
    (grid, block.map(|threads| threads as u32))
}
