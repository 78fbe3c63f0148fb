//! Launches a chunk of a matrix product, on either device.

use super::cache::{self, InUse};
use super::task::Work;
use super::writer::{Register, Writer};
use crate::backend::{FunctionId, Launch, Parameters};
use crate::plan::{Lengths, Tiling};
use crate::{Device, Result};
use ndstream_kernels::__private::{self as kernels, Definition, Origin};
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::product::Product as OnCpu;

/// A GPU's kernel, and the rows and columns of its tile.
type Tile = (&'static str, [usize; 2]);

pub(super) const TILES: [Tile; 3] = [
    ("product_128x128_f32", [128, 128]),
    ("product_256x16_f32", [256, 16]),
    ("product_64x64_f64", [64, 64]),
];
/// The depth and the padding of those kernels' panels.
const DEPTH: usize = 16;
const PADDING: usize = 4;
const BLOCKS_IN_PROCESSOR: usize = 2;
/// A part of the inner axis should be this long, to repay storing its result.
const LEAST_PART: usize = 256;
const WORDS: usize = 15;

pub(super) struct Product {
    of: Type,
    /// Where among a chunk's axes the rows, the columns and the inner axis are.
    places: [usize; 3],
    cuts_lanes: bool,
    device: Device,
    on_cpu: Option<FunctionId>,
}

impl Product {
    pub fn new(of: Type, tiling: &Tiling, device: &Device) -> Result<Self> {
        static KERNELS: [Definition; 2] =
            [on_cpu::<f32>("product_f32"), on_cpu::<f64>("product_f64")];
        let kernel = &KERNELS[usize::from(of == Type::F64)];
        let on_cpu = (!device.info().is_gpu())
            .then(|| device.function(kernel, &Parameters::new()))
            .transpose()?;
        let places =
            [2, 1, 0].map(|from_last| tiling.place_of(from_last).expect("its axes are fixed"));
        Ok(Self { of, places, cuts_lanes: tiling.cuts_lanes(), device: device.clone(), on_cpu })
    }

    /// The tile that wastes least, and the places that it sees as rows, columns and inner axis. It
    /// may compute the transposed product.
    fn tile(&self, lengths: &Lengths) -> (Tile, [usize; 3]) {
        let [rows, columns, inner] = self.places;
        let is_thin = lengths[rows].min(lengths[columns]) <= 48;
        match self.of {
            Type::F64 => (TILES[2], self.places),
            _ if !is_thin => (TILES[0], self.places),
            _ if lengths[rows] < lengths[columns] => (TILES[1], [columns, rows, inner]),
            _ => (TILES[1], self.places),
        }
    }

    fn tiles(&self, lengths: &Lengths) -> usize {
        let ((_, [height, width]), [rows, columns, _]) = self.tile(lengths);
        lengths[rows].div_ceil(height) * lengths[columns].div_ceil(width)
    }

    /// Among how many parts, up to `room`, the inner axis is shared. With 0, the result goes
    /// straight to the accumulator.
    pub fn parts(&self, lengths: &Lengths, room: usize) -> usize {
        if self.on_cpu.is_some() {
            return usize::from(self.cuts_lanes).min(room);
        }
        let inner = lengths[self.places[2]];
        let wanted = self.device.info().processors() * BLOCKS_IN_PROCESSOR / self.tiles(lengths);
        match wanted.min(inner / LEAST_PART).min(room) {
            0 | 1 => 0,
            parts => inner.div_ceil(inner.div_ceil(parts).next_multiple_of(DEPTH)),
        }
    }

    /// The result goes to the fourth port.
    pub fn launch(&self, work: &Work<'_>, parts: usize, in_use: &InUse) -> Result<Launch> {
        let (size, adds) = (self.of.size(), parts == 0 && work.continues);
        let ((name, [height, width]), places) = self.tile(work.lengths);
        let places @ [rows, columns, inner] =
            if self.on_cpu.is_some() { self.places } else { places };
        let matrix = |port: usize, places: [usize; 2]| {
            (
                work.ports[port].first,
                places.map(|place| work.ports[port].strides[place] / size as isize),
            )
        };
        let left = usize::from(places != self.places);
        let matrices = [
            matrix(left, [rows, inner]),
            matrix(1 - left, [inner, columns]),
            matrix(3, [rows, columns]),
        ];
        let lengths = places.map(|place| work.lengths[place]);
        if let Some(function) = self.on_cpu {
            return Ok(Launch::line(
                function,
                1,
                1,
                Parameters::of(OnCpu { matrices, lengths, adds })?,
            ));
        }

        let function = in_use.keep(cache::piece(&self.device, name, || module(name))?).functions[0];
        let span = lengths[2].div_ceil(parts.max(1)).next_multiple_of(DEPTH);
        let matrices = matrices
            .into_iter()
            .flat_map(|(first, [down, along])| [first, down as usize, along as usize]);
        let rest = [span, lengths[0] * lengths[1], adds.into()];
        let words: Vec<u64> = matrices.chain(lengths).chain(rest).map(|word| word as u64).collect();
        Ok(Launch {
            function,
            grid: [self.tiles(work.lengths) as u32, parts.max(1) as u32, 1],
            block: [Launch::BLOCK, 1, 1],
            shared_bytes: (2 * DEPTH * (height + width + 2 * PADDING) * size) as u32,
            parameters: Parameters::of_words(&words),
        })
    }
}

/// The PTX of the kernel that is the piece `name`.
pub(super) fn module(name: &'static str) -> String {
    let mut writer = Writer::new(usize::MAX);
    let words: Vec<Register> = (0..WORDS).map(|word| writer.parameter(8 * word, 64)).collect();
    writer.perform(name, &words);
    writer.end_kernel(name, WORDS, Some(BLOCKS_IN_PROCESSOR));
    writer.finish()
}

const fn on_cpu<T: ndstream_kernels::builtin::real::Real>(entry: &'static str) -> Definition {
    // SAFETY: `Product::launch` passes a chunk's matrices of `T`.
    let run = |mut parameters: kernels::Parameters<'_>| unsafe {
        parameters.take::<OnCpu>().on_cpu::<T>()
    };
    Definition { ptx: "", entry, on_cpu: Some(run), block: None, origin: Origin::Foreign }
}
