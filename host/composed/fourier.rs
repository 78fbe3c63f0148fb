//! Fourier transforms of any length, from that of lanes which a GPU's block can hold.
//!
//! A length is *smooth* if it has no prime factor above 7. A long smooth lane is cut into several axes, which
//! are transformed in turn. Any other length becomes a convolution of a smooth length.

use super::dot::Room;
use crate::expr::DynExpr;
use crate::graph::{PerAxis, Value, apply_formula, check_shape};
use crate::ops::{LaneTransform, transform_lanes};
use crate::{Error, Result};
use ndstream_kernels::builtin::pieces::{Type, table};

const SMALL_PRIMES: [usize; 4] = [7, 5, 3, 2];

/// A lane whose neighbours in memory are other lanes takes at most these bytes in one kernel. A block then
/// holds eight such lanes, and so uses whole sectors of the memory.
const INTERLEAVED_LANE_BYTES: usize = 4 << 10;
/// A budget should hold this many lanes, since a chunk has several arrays. A lane may have 16 elements anyway.
const LANES_IN_BUDGET: usize = 128;
const LEAST_LANE: usize = 16;

/// For a length that is not smooth, an index is squared in 64 bits.
const LONGEST_ROUGH: usize = 1 << 31;

/// What `formula` gives for each element of `inputs`, whose shapes broadcast.
fn map<const N: usize>(
    inputs: [&Value; N],
    formula: impl Fn([DynExpr; N]) -> DynExpr,
) -> Result<Value> {
    let apply = |elements: &[DynExpr]| formula(std::array::from_fn(|k: usize| elements[k]));
    Ok(apply_formula(&inputs.map(Value::clone), "", apply)?.remove(0))
}

fn conjugate(z: DynExpr) -> DynExpr {
    DynExpr::from_parts(z.re(), -z.im())
}

/// `exp(-2 pi i k / n)` as the complex `dtype`, for an `i64` from 0 up to `n`.
fn root(k: DynExpr, n: usize, dtype: Type) -> DynExpr {
    // The angle is brought within half a turn while it is still exact.
    let nearest: DynExpr = k.gt((n / 2) as f64).if_else(k - n as f64, k).cast(Type::F64);
    let half_turns: DynExpr = match dtype {
        Type::Complex32 => (nearest * (-2.0 / n as f64)).cast(Type::F32),
        _ => nearest / (n as f64 / -2.0),
    };
    DynExpr::from_parts(
        DynExpr::apply(table::cos_pi(), &[half_turns]),
        DynExpr::apply(table::sin_pi(), &[half_turns]),
    )
}

/// The prime factors of `len` in descending order, if it is smooth.
fn smooth_factors(mut len: usize) -> Option<Vec<usize>> {
    let mut factors: Vec<usize> = Vec::new();
    for prime in SMALL_PRIMES {
        while len.is_multiple_of(prime) {
            factors.push(prime);
            len /= prime;
        }
    }
    (len == 1).then_some(factors)
}

/// Multiplies `primes` into a few lengths of about one size, of which none is above `most`.
fn grouped(primes: &[usize], most: usize) -> Vec<usize> {
    let into = |count: usize| {
        let mut lengths: Vec<usize> = vec![1; count];
        for prime in primes {
            *lengths.iter_mut().min().expect("there is a length") *= prime;
        }
        lengths
    };
    (1..)
        .map(into)
        .find(|lengths: &Vec<usize>| lengths.iter().all(|&len: &usize| len <= most))
        .expect("each prime fits alone")
}

impl Value {
    /// The first `kept` elements of the forward transform of the length `len`, along the last axis. The lanes are
    /// cut, or padded with zeroes, to that length. The elements are `f32`, `f64` or complex.
    pub(crate) fn fourier(&self, len: usize, kept: usize, room: Room<'_>) -> Result<Self> {
        let last: usize = self.shape().len() - 1;
        let complex: Type = LaneTransform { len, input: self.dtype() }.result();
        check_shape(&[&self.shape()[..last], &[len]].concat())?;
        if self.shape().contains(&0) {
            return Ok(Self::zeros(&[&self.shape()[..last], &[kept]].concat(), complex));
        }
        let input: Self = self.part(last, 0..len.min(self.shape()[last]));
        let in_budget: usize = room.settings.budget.map_or(usize::MAX, |budget: usize| {
            (budget / LANES_IN_BUDGET).max(LEAST_LANE * complex.size())
        });
        let most_bytes: usize = if input.has_interleaved_lanes() {
            in_budget.min(INTERLEAVED_LANE_BYTES)
        } else {
            in_budget
        };
        if kept <= len / 2 + 1
            && (LaneTransform { len, input: input.dtype() }).is_possible(most_bytes)
        {
            return transform_lanes(&input, len, kept);
        }
        let input: Self = input.cast(complex)?;
        match smooth_factors(len) {
            _ if len == 1 => Ok(input),
            _ if (LaneTransform { len, input: complex }).is_possible(most_bytes) => {
                transform_lanes(&input, len, kept)
            }
            Some(primes) => {
                let lengths: Vec<usize> =
                    grouped(&primes, in_budget.min(INTERLEAVED_LANE_BYTES) / complex.size());
                Ok(input.fourier_in_passes(&lengths)?.part(last, 0..kept))
            }
            None => input.fourier_by_convolution(len, kept, room),
        }
    }

    /// Whether the elements lie closer along any other axis than along the last.
    fn has_interleaved_lanes(&self) -> bool {
        let strides: PerAxis<usize> = self.strides();
        strides.iter().any(|stride: &usize| (1..strides[strides.len() - 1]).contains(stride))
    }

    /// Cooley and Tukey's method. The lane is read as an array with these `lengths`, which is transformed along
    /// one axis after the other, and multiplied by roots of unity in between. Its transpose is the result.
    fn fourier_in_passes(&self, lengths: &[usize]) -> Result<Self> {
        let (&present, others): (&usize, &[usize]) =
            self.shape().split_last().expect("a lane has an axis");
        let (first, len): (usize, usize) = (others.len(), lengths.iter().product());
        let shape: Vec<usize> = [others, lengths].concat();
        let padding: Self = Self::zeros(&[others, &[len - present]].concat(), self.dtype());
        // An axis along which the elements lie closer than along the lanes stays innermost in memory. But the rows of
        // batches must stay outermost, where they can be followed through a stored copy.
        let strides: PerAxis<usize> = self.strides();
        let (inner, outer): (Vec<usize>, Vec<usize>) = (0..first).partition(|&axis: &usize| {
            (1..strides[first]).contains(&strides[axis]) && !self.is_pending()
        });
        let stored = |array: Self, lane_axes: Vec<usize>, lane: &[usize]| {
            let lengths =
                |axes: &[usize]| Vec::from_iter(axes.iter().map(|&axis: &usize| others[axis]));
            let in_memory: Self = array
                .permuted(&[&outer[..], &lane_axes, &inner].concat())?
                .stored_row_major(&[&lengths(&outer), lane, &lengths(&inner)].concat());
            let order: Vec<usize> = outer
                .iter()
                .copied()
                .chain(first..first + lane.len())
                .chain(inner.iter().copied())
                .collect();
            let mut back: Vec<usize> = (0..order.len()).collect();
            back.sort_by_key(|&place: &usize| order[place]);
            in_memory.permuted(&back)
        };
        let mut array: Self =
            Self::concatenated(first, &[self.clone(), padding])?.reshaped(&shape)?;
        for (pass, &pass_len) in lengths.iter().enumerate() {
            let (axis, last): (usize, usize) = (first + pass, shape.len() - 1);
            array = transform_lanes(&array.moved(axis, last)?, pass_len, pass_len)?
                .moved(last, axis)?;
            if axis < last {
                let indices: [Self; 2] =
                    [Self::index_along(&lengths[pass..], 0), Self::counter(&lengths[pass + 1..])];
                let (n, dtype): (usize, Type) = (lengths[pass..].iter().product(), array.dtype());
                // The roots are an array of their own, so that they are stored if many lanes share them.
                let roots: Self = map(indices.each_ref(), |[k, j]| root(k * j, n, dtype))?;
                // In this layout, each pass finds neighbouring lanes side by side.
                array = stored(
                    map([&array, &roots], |[z, root]| z * root)?,
                    (first..shape.len()).collect(),
                    lengths,
                )?;
            }
        }
        stored(array, (first..shape.len()).rev().collect(), &[len])
    }

    /// Bluestein's method. Since `2jk = j^2 + k^2 - (k - j)^2`, the transform is a convolution with the *chirp*
    /// `exp(pi i k^2 / len)`, which is done by transforms of a smooth length.
    fn fourier_by_convolution(&self, len: usize, kept: usize, room: Room<'_>) -> Result<Self> {
        if len > LONGEST_ROUGH {
            return Err(Error::operand(format!(
                "a transform of over 2^31 elements needs a length with no prime factor above 7, and {len} has one; pad it to {}",
                len.next_power_of_two()
            )));
        }
        let (present, dtype): (usize, Type) = (self.shape()[self.shape().len() - 1], self.dtype());
        let padded: usize = [1, 3, 5]
            .map(|odd: usize| odd * (2 * len - 1).div_ceil(odd).next_power_of_two())
            .into_iter()
            .min()
            .unwrap_or(0);
        let inverse_chirp = |k: DynExpr| root(k * k % (2 * len) as f64, 2 * len, dtype);
        let chirp: Self = map([&Self::counter(&[padded])], |[k]| {
            // The chirp reaches to both sides of 0, and a cyclic convolution has the left side at its end.
            let distance: DynExpr = k.min(-k + padded as f64);
            let z: DynExpr = inverse_chirp(distance.min(len as f64));
            let scale: DynExpr = distance.lt(len as f64).cast(z.re().dtype()) / padded as f64;
            DynExpr::from_parts(z.re() * scale, -z.im() * scale)
        })?;
        let weighted: Self =
            map([self, &Self::counter(&[present])], |[z, k]| z * inverse_chirp(k))?;
        let spectra: [Self; 2] =
            [weighted.fourier(padded, padded, room)?, chirp.fourier(padded, padded, room)?];
        // The inverse transform is the conjugate of the conjugate's transform.
        let convolved: Self =
            map(spectra.each_ref(), |[a, b]| conjugate(a * b))?.fourier(padded, kept, room)?;
        map([&convolved, &Self::counter(&[kept])], |[z, k]| conjugate(z) * inverse_chirp(k))
    }
}
