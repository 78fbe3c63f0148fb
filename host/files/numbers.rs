//! Arithmetic on a file's elements that gives the bits that NumPy gives.
//!
//! All arithmetic is done in `f64`. A sum, a product or a quotient of narrower floats has the same
//! bits if it is computed in `f64` and then rounded.

use super::dtype::Dtype;
use ndstream_kernels::half::{bf16, f16};

/// The count of numbers that are converted at once, which fit in the fastest cache. The count is
/// even, so the two parts of a complex number stay together.
const BLOCK: usize = 1024;

/// Converts real numbers from one type to another, and lets `change` alter them on the way.
/// Conversion to an integer truncates, as NumPy's `astype` does.
pub(super) fn convert(
    (from_dtype, from): (Dtype, &[u8]),
    (to_dtype, to): (Dtype, &mut [u8]),
    mut change: impl FnMut(&mut [f64]),
) {
    let mut block: [f64; BLOCK] = [0.0; BLOCK];
    let blocks = from.chunks(BLOCK * from_dtype.size()).zip(to.chunks_mut(BLOCK * to_dtype.size()));
    for (from, to) in blocks {
        let numbers: &mut [f64] = &mut block[..from.len() / from_dtype.size()];
        widen(from_dtype, from, numbers);
        change(numbers);
        narrow(to_dtype, numbers, to);
    }
}

/// Returns real numbers of any type as `f64`.
#[cfg(any(feature = "hdf5", feature = "zarr"))]
pub(super) fn to_f64s(dtype: Dtype, bytes: &[u8]) -> Vec<f64> {
    let mut numbers: Vec<f64> = vec![0.0; bytes.len() / dtype.size()];
    widen(dtype, bytes, &mut numbers);
    numbers
}

/// Replaces each number `x` with `operation(x, operand)`, rounded to `dtype`.
pub(super) fn apply(
    dtype: Dtype,
    numbers: &mut [f64],
    operand: f64,
    operation: impl Fn(f64, f64) -> f64,
) {
    match dtype {
        Dtype::F16 | Dtype::F32 => {
            numbers.iter_mut().for_each(|x| *x = rounded(dtype, operation(*x, operand)))
        }
        _ => numbers.iter_mut().for_each(|x: &mut f64| *x = operation(*x, operand)),
    }
}

/// Rounds `number` to `dtype` if that is `f16` or `f32`, and leaves it unchanged otherwise.
pub(super) fn rounded(dtype: Dtype, number: f64) -> f64 {
    match dtype {
        Dtype::F16 => to_f16(number).to_f64(),
        Dtype::F32 => f64::from(number as f32),
        _ => number,
    }
}

/// Converts to `f16` with a single rounding. `f16::from_f64` may round to `f32` first, and then
/// break a tie that the original number did not have.
fn to_f16(number: f64) -> f16 {
    // An `f32` has 29 bits fewer. If any dropped bit is set, the last kept bit is set as a sticky
    // bit.
    const DROPPED: u64 = (1 << 29) - 1;
    let bits: u64 = number.to_bits();
    let sticky: u64 = if bits & DROPPED == 0 { 0 } else { DROPPED + 1 };
    f16::from_f32(f64::from_bits(bits & !DROPPED | sticky) as f32)
}

fn widen(dtype: Dtype, bytes: &[u8], numbers: &mut [f64]) {
    fn each<const SIZE: usize>(
        bytes: &[u8],
        numbers: &mut [f64],
        read: impl Fn([u8; SIZE]) -> f64,
    ) {
        for (number, element) in numbers.iter_mut().zip(bytes.as_chunks::<SIZE>().0) {
            *number = read(*element);
        }
    }
    match dtype {
        Dtype::I8 => each(bytes, numbers, |raw: [u8; 1]| i8::from_ne_bytes(raw).into()),
        Dtype::I16 => each(bytes, numbers, |raw: [u8; 2]| i16::from_ne_bytes(raw).into()),
        Dtype::I32 => each(bytes, numbers, |raw: [u8; 4]| i32::from_ne_bytes(raw).into()),
        Dtype::I64 => each(bytes, numbers, |raw: [u8; 8]| i64::from_ne_bytes(raw) as f64),
        Dtype::U8 => each(bytes, numbers, |raw: [u8; 1]| u8::from_ne_bytes(raw).into()),
        Dtype::U16 => each(bytes, numbers, |raw: [u8; 2]| u16::from_ne_bytes(raw).into()),
        Dtype::U32 => each(bytes, numbers, |raw: [u8; 4]| u32::from_ne_bytes(raw).into()),
        Dtype::U64 => each(bytes, numbers, |raw: [u8; 8]| u64::from_ne_bytes(raw) as f64),
        Dtype::F16 => each(bytes, numbers, |raw: [u8; 2]| f16::from_ne_bytes(raw).to_f64()),
        Dtype::Bf16 => each(bytes, numbers, |raw: [u8; 2]| bf16::from_ne_bytes(raw).to_f64()),
        Dtype::F32 => each(bytes, numbers, |raw: [u8; 4]| f32::from_ne_bytes(raw).into()),
        Dtype::F64 => each(bytes, numbers, f64::from_ne_bytes),
        Dtype::Bool | Dtype::C64 | Dtype::C128 => unreachable!("only real numbers are converted"),
    }
}

fn narrow(dtype: Dtype, numbers: &[f64], bytes: &mut [u8]) {
    fn each<const SIZE: usize>(
        numbers: &[f64],
        bytes: &mut [u8],
        write: impl Fn(f64) -> [u8; SIZE],
    ) {
        for (number, element) in numbers.iter().zip(bytes.as_chunks_mut::<SIZE>().0) {
            *element = write(*number);
        }
    }
    // A number outside an integer's range wraps, as it does in NumPy on x86.
    match dtype {
        Dtype::I8 | Dtype::U8 => each(numbers, bytes, |x: f64| (x as i64 as u8).to_ne_bytes()),
        Dtype::I16 | Dtype::U16 => each(numbers, bytes, |x: f64| (x as i64 as u16).to_ne_bytes()),
        Dtype::I32 | Dtype::U32 => each(numbers, bytes, |x: f64| (x as i64 as u32).to_ne_bytes()),
        Dtype::I64 => each(numbers, bytes, |x: f64| (x as i64).to_ne_bytes()),
        Dtype::U64 => each(numbers, bytes, |x: f64| (x as i128 as u64).to_ne_bytes()),
        Dtype::F16 => each(numbers, bytes, |x: f64| to_f16(x).to_ne_bytes()),
        Dtype::Bf16 => each(numbers, bytes, |x: f64| bf16::from_f64(x).to_ne_bytes()),
        Dtype::F32 => each(numbers, bytes, |x: f64| (x as f32).to_ne_bytes()),
        Dtype::F64 => each(numbers, bytes, f64::to_ne_bytes),
        Dtype::Bool | Dtype::C64 | Dtype::C128 => unreachable!("only real numbers are converted"),
    }
}
