//! A stable sort of whole rows, which may carry a *payload* along, such as each element's index.
//!
//! A GPU runs the radix sort of `sort.rs` in the kernel crate. The CPU device compares keys.

use super::row_kernel::{RowArray, RowInput, run_on_rows};
use crate::graph::{Output, Value};
use crate::runtime::device::builtin::embedded;
use crate::runtime::memory::slice::{DeviceSlice, DeviceSliceMut};
use crate::{Element, LaunchOptions, Result, Stream};
use ndstream_kernels::Kernel;
use ndstream_kernels::builtin::order::{Order, Word};
use ndstream_kernels::builtin::pieces::Type;
use ndstream_kernels::builtin::sort::{self as kernels, COUNTED_BY_BLOCK, DIGITS, TILE};
use ndstream_kernels::param::{Slice, SliceMut, Value as Scalar};
use rayon::prelude::*;

/// The passes over rows of this length take so long that the host can wait to learn which of them are needed.
const LEAST_INSPECTED: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

impl Direction {
    /// The order of the keys of `dtype`, which is an integer or a float of 32 or 64 bits.
    pub(super) fn order(self, dtype: Type) -> Order {
        let rising: Order = match dtype {
            Type::I32 => Order::I32,
            Type::I64 => Order::I64,
            Type::F32 => Order::F32,
            Type::F64 => Order::F64,
            _ => Order::UNSIGNED,
        };
        if self == Self::Ascending { rising } else { rising.reversed() }
    }
}

/// Keys, and a payload of the same shape. The elements of each have 4 or 8 bytes.
#[derive(Clone)]
pub(crate) struct SortInput {
    pub keys: Value,
    pub payload: Option<Value>,
}

impl SortInput {
    /// The keys, and then any payload.
    pub fn arrays(&self) -> impl Iterator<Item = &Value> {
        [&self.keys].into_iter().chain(&self.payload)
    }

    /// Makes the same change to the keys and to the payload.
    pub fn map(&self, change: impl Fn(&Value) -> Result<Value>) -> Result<Self> {
        Ok(Self {
            keys: change(&self.keys)?,
            payload: self.payload.as_ref().map(change).transpose()?,
        })
    }

    /// The same kind of input, made of the first of an operation's `outputs`.
    pub(super) fn like(&self, outputs: &[Value]) -> Self {
        Self {
            keys: outputs[0].clone(),
            payload: self.payload.as_ref().map(|_| outputs[1].clone()),
        }
    }

    /// The longest row that can be sorted in `bytes`, which must hold it as input, as output and between passes.
    pub fn longest_row(&self, bytes: usize) -> usize {
        let element: usize = self.arrays().map(|array: &Value| array.dtype().size()).sum();
        (bytes / (3 * element + 1)).clamp(16, kernels::LONGEST_ROW / 2)
    }
}

/// What one sort has to do, beside its arrays.
#[derive(Clone, Copy)]
struct Sort {
    len: usize,
    order: Order,
    /// The number of 32-bit words in the payload of an element.
    payload_words: usize,
    /// Whether a byte that is the same in all keys of each row, as in small integers, gets no pass.
    skips_bytes: bool,
}

/// Sorts each row of a matrix, which must not be longer than [`SortInput::longest_row`] allows.
pub(crate) fn sort_rows(input: &SortInput, direction: Direction) -> Result<SortInput> {
    let (dtype, len): (Type, usize) = (input.keys.dtype(), input.keys.shape()[1]);
    let payload_words: usize =
        input.payload.as_ref().map_or(0, |payload| payload.dtype().size() / 4);
    let sort: Sort = Sort {
        len,
        order: direction.order(dtype),
        payload_words,
        skips_bytes: len >= LEAST_INSPECTED,
    };

    let row = |dtype: Type, len: usize| Output { core: [len][..].into(), ..Output::plain(dtype) };
    let mut outputs: Vec<Output> = input.arrays().map(|array| row(array.dtype(), len)).collect();
    if len > TILE {
        // These are scratch memory: the arrays between two passes, the counts and the statuses.
        outputs.extend_from_within(..);
        outputs.push(row(Type::U32, dtype.size() * DIGITS));
        outputs.push(row(Type::U32, (1 + len.div_ceil(TILE)) * DIGITS));
    }
    let work = move |stream: Stream<'static>, _, arrays: &[RowArray<'_>]| match (
        stream.device().info().is_gpu(),
        dtype.size(),
    ) {
        (true, 4) => sort.launch(&stream, arrays, KERNELS_32),
        (true, _) => sort.launch(&stream, arrays, KERNELS_64),
        (false, 4) => sort.on_cpu::<u32>(&stream, arrays),
        (false, _) => sort.on_cpu::<u64>(&stream, arrays),
    };
    let inputs: Vec<RowInput> = input.arrays().cloned().map(RowInput::Rows).collect();
    Ok(input.like(&run_on_rows("sort", &inputs, outputs, Box::new(work))?))
}

/// The kernels for keys of the type `W`.
#[allow(clippy::type_complexity, reason = "each type is the signature of a kernel")]
struct Kernels<W: 'static> {
    sort_tiles: Kernel<(
        Slice<W>,
        Slice<u32>,
        SliceMut<W>,
        SliceMut<u32>,
        Scalar<u32>,
        Scalar<[u32; 2]>,
        Scalar<Order>,
    )>,
    count_digits: Kernel<(Slice<W>, SliceMut<u32>, Scalar<usize>, Scalar<Order>)>,
    sort_pass: Kernel<(
        Slice<W>,
        Slice<u32>,
        SliceMut<W>,
        SliceMut<u32>,
        Scalar<u32>,
        Slice<u32>,
        SliceMut<u32>,
        Scalar<[u32; 2]>,
        Scalar<Order>,
    )>,
}

const KERNELS_32: Kernels<u32> = Kernels {
    sort_tiles: kernels::SORT_TILES_32,
    count_digits: kernels::COUNT_DIGITS_32,
    sort_pass: kernels::SORT_PASS_32,
};
const KERNELS_64: Kernels<u64> = Kernels {
    sort_tiles: kernels::SORT_TILES_64,
    count_digits: kernels::COUNT_DIGITS_64,
    sort_pass: kernels::SORT_PASS_64,
};

/// The keys of some rows, and their payload, which is empty if there is none.
type Elements<'a, W> = (DeviceSlice<'a, W>, DeviceSlice<'a, u32>);

impl Sort {
    /// The keys and the payload that are the input (0), the output (1) or the scratch memory (2).
    /// The payload starts at the first element's `word` with this number.
    fn elements<'a, W: Element>(
        &self,
        arrays: &[RowArray<'a>],
        number: usize,
        word: usize,
    ) -> Result<Elements<'a, W>> {
        Ok(match self.payload_words {
            0 => (arrays[number].slice(), arrays[number].slice().slice(..0)?),
            _ => (arrays[2 * number].slice(), arrays[2 * number + 1].slice().slice(word..)?),
        })
    }

    /// Enqueues the radix sort. A kernel moves one word of the payload, so a payload of two takes two sorts.
    fn launch<W: Element>(
        self,
        stream: &Stream<'_>,
        arrays: &[RowArray<'_>],
        kernels: Kernels<W>,
    ) -> Result<()> {
        (0..self.payload_words.max(1))
            .try_for_each(|word| self.launch_word(stream, arrays, &kernels, word))
    }

    /// Enqueues the sort of the keys and of the payload's word with this number.
    fn launch_word<W: Element>(
        self,
        stream: &Stream<'_>,
        arrays: &[RowArray<'_>],
        kernels: &Kernels<W>,
        word: usize,
    ) -> Result<()> {
        let (input, output): (Elements<'_, W>, Elements<'_, W>) =
            (self.elements(arrays, 0, word)?, self.elements(arrays, 1, word)?);
        let (rows, len): (usize, u32) = (input.0.len() / self.len, self.len as u32);
        let stride: u32 = self.payload_words as u32;
        let grid = |blocks: usize| LaunchOptions::new().grid(blocks as u32);
        if self.len <= TILE {
            let rows_in_tile: usize = (TILE / self.len).min(DIGITS).min(rows);
            let (keys, payload) = (DeviceSliceMut(output.0), DeviceSliceMut(output.1));
            let shape: [u32; 2] = [len, rows_in_tile as u32];
            let arguments = (input.0, input.1, keys, payload, stride, shape, self.order);
            let options: LaunchOptions = grid(rows.div_ceil(rows_in_tile));
            return stream.launch_with(embedded(kernels.sort_tiles), options, arguments).map(drop);
        }

        let [.., counts, statuses] = arrays else { unreachable!("long rows have scratch memory") };
        stream.fill(counts.slice_mut(), 0_u32)?.launch_with(
            embedded(kernels.count_digits),
            grid(rows * self.len.div_ceil(COUNTED_BY_BLOCK)),
            (input.0, counts.slice_mut(), self.len, self.order),
        )?;
        let bytes: Vec<u32> = self.bytes_to_sort_by(stream, counts.slice(), size_of::<W>())?;
        let (mut from, scratch): (Elements<'_, W>, Elements<'_, W>) =
            (input, self.elements(arrays, 2, word)?);
        // The passes write to two places in turn, and the last one to the output.
        let places = [scratch, output].into_iter().cycle().skip(bytes.len() % 2);
        for (byte, to) in bytes.into_iter().zip(places) {
            let (keys, payload) = (DeviceSliceMut(to.0), DeviceSliceMut(to.1));
            stream.fill(statuses.slice_mut(), 0_u32)?.launch_with(
                embedded(kernels.sort_pass),
                grid(rows * self.len.div_ceil(TILE)),
                (
                    from.0,
                    from.1,
                    keys,
                    payload,
                    stride,
                    counts.slice(),
                    statuses.slice_mut(),
                    [len, byte],
                    self.order,
                ),
            )?;
            from = to;
        }
        Ok(())
    }

    /// The bytes of the keys that get a pass, of which there is at least one. `counts` are those of each digit in each of
    /// the `size` bytes of each row.
    fn bytes_to_sort_by(
        self,
        stream: &Stream<'_>,
        counts: DeviceSlice<'_, u32>,
        size: usize,
    ) -> Result<Vec<u32>> {
        let mut bytes: Vec<u32> = (0..size as u32).collect();
        if self.skips_bytes {
            let mut on_host: Vec<u32> = vec![0; counts.len()];
            stream.scope(|stream| stream.download(counts, &mut on_host[..]).map(drop))?;
            bytes.retain(|&byte: &u32| {
                let mut rows = on_host.chunks(DIGITS).skip(byte as usize).step_by(size);
                rows.any(|digits: &[u32]| !digits.contains(&(self.len as u32)))
            });
        }
        Ok(if bytes.is_empty() { vec![0] } else { bytes })
    }

    /// Sorts on the CPU's cores, in the time of the call.
    fn on_cpu<W: Word + Element>(self, stream: &Stream<'_>, arrays: &[RowArray<'_>]) -> Result<()> {
        let Self { len, order, payload_words, .. } = self;
        let first_output: usize = if payload_words == 0 { 1 } else { 2 };
        // SAFETY: no work uses the arrays now. Nothing writes an input during an evaluation, and these
        // rows of the output are this call's alone.
        let (keys, sorted_keys): (&[W], &mut [W]) = unsafe {
            (&*arrays[0].input_on_cpu(stream)?, &mut *arrays[first_output].output_on_cpu(stream)?)
        };
        let rows = keys.par_chunks(len).zip(sorted_keys.par_chunks_mut(len));
        if payload_words == 0 {
            rows.for_each(|(row, sorted): (&[W], &mut [W])| sort_on_cpu(row, sorted, order));
            return Ok(());
        }
        // SAFETY: the same holds for the payload's input and output as for those of the keys.
        let (payload, sorted_payload): (&[u32], &mut [u32]) =
            unsafe { (&*arrays[1].input_on_cpu(stream)?, &mut *arrays[3].output_on_cpu(stream)?) };
        let payloads = payload
            .par_chunks(len * payload_words)
            .zip(sorted_payload.par_chunks_mut(len * payload_words));
        rows.zip(payloads).for_each(|((row, sorted), (payload, sorted_payload))| {
            // The position breaks ties, so that the quicker unstable sort gives a stable order.
            let mut ranked: Vec<(W, u32)> =
                row.iter().map(|&bits: &W| order.key(bits)).zip(0..).collect();
            ranked.par_sort_unstable();
            let places = sorted.iter_mut().zip(sorted_payload.chunks_mut(payload_words));
            for ((key, words), (_, origin)) in places.zip(ranked) {
                *key = row[origin as usize];
                words.copy_from_slice(&payload[origin as usize * payload_words..][..payload_words]);
            }
        });
        Ok(())
    }
}

/// Sorts `row` into `sorted`. It sorts the keys alone, unstably, which is over twice as quick. The order of
/// equal elements shows only among zeroes and among NaN, and those are copied from the row.
fn sort_on_cpu<W: Word>(row: &[W], sorted: &mut [W], order: Order) {
    sorted.iter_mut().zip(row).for_each(|(key, &bits): (&mut W, &W)| *key = order.key(bits));
    sorted.par_sort_unstable();
    let mut position: usize = 0;
    while let Some(&key) = sorted.get(position) {
        let mut put = |bits: W| {
            sorted[position] = bits;
            position += 1;
        };
        match order.bits(key) {
            Some(bits) => put(bits),
            None => row.iter().copied().filter(|&bits: &W| order.key(bits) == key).for_each(put),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Device, DeviceArray};
    use ndarray::Array1;

    /// The CPU device does not use the GPU's kernels, but it can run them.
    #[test]
    fn the_radix_sort_agrees_with_the_sort_that_compares() {
        fn check<W: Word + Element + std::fmt::Debug>(kernels: fn() -> Kernels<W>, order: Order) {
            let (device, mut rng) = (Device::cpu(), fastrand::Rng::with_seed(1));
            let stream = device.stream().unwrap();
            // In the last cases, some bytes are the same in all keys.
            for (rows, len, payload_words, varying) in [
                (300, 5, 1, !0),
                (5, 1000, 0, !0),
                (2, TILE, 2, !0),
                (2, TILE + 700, 2, !0),
                (1, 6 * TILE, 1, !0),
                (2, TILE + 9, 2, 0x00ff_00ff),
                (1, TILE + 9, 1, 0x00ff_ffff),
                (1, TILE + 9, 1, 0),
            ] {
                let (key_words, elements) = (size_of::<W>() / 4, rows * len);
                let mut sizes = [key_words, payload_words].repeat(3);
                sizes.retain(|&words| words > 0);
                let sizes = sizes
                    .iter()
                    .map(|words| words * elements)
                    .chain([rows * size_of::<W>() * DIGITS, rows * 8 * DIGITS]);
                let mut word =
                    || rng.u32(..) & [0, 3 << 30, 0x8100_0101, !0][rng.usize(..4)] & varying;
                let memory: Vec<DeviceArray<u32>> = sizes
                    .map(|len| {
                        DeviceArray::from_array(
                            &device,
                            &Array1::from_shape_simple_fn(len, &mut word),
                        )
                        .unwrap()
                    })
                    .collect();
                let slices: Vec<DeviceSlice<'_, u32>> = memory.iter().map(Into::into).collect();
                let accesses: Vec<_> = slices.iter().map(|slice| slice.access(true)).collect();
                let arrays: Vec<RowArray<'_>> = accesses
                    .iter()
                    .map(|access| RowArray {
                        region: &access.region,
                        offset: 0,
                        bytes: access.bytes.len(),
                    })
                    .collect();
                let each = 1 + payload_words.min(1);
                let outputs = || {
                    Vec::from_iter(
                        memory[each..2 * each].iter().map(|array| array.to_array().unwrap()),
                    )
                };

                let sort = Sort { len, order, payload_words, skips_bytes: true };
                sort.launch(&stream, &arrays, kernels()).unwrap();
                let by_radix = outputs();
                sort.on_cpu::<W>(&stream, &arrays).unwrap();
                assert!(by_radix == outputs(), "{rows} rows of {len}");
            }
        }
        check(|| KERNELS_32, Order::F32);
        check(|| KERNELS_64, Order::I64.reversed());
    }
}
