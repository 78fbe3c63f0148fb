//! Control flow, and every way to call: closures, generics, `dyn`, function pointers and the C ABI.

use super::data::{hash, opaque, words};
use core::cell::Cell;

trait Transform {
    fn apply(&self, x: u64) -> u64;
    fn twice(&self, x: u64) -> u64 {
        self.apply(self.apply(x))
    }
}

struct Shift(u8);
struct Affine(u64, u128);
struct Identity;

impl Transform for Shift {
    fn apply(&self, x: u64) -> u64 {
        x.rotate_left(self.0.into())
    }
}

impl Transform for Affine {
    fn apply(&self, x: u64) -> u64 {
        x.wrapping_mul(self.0) ^ (self.1 >> 50) as u64
    }
}

impl Transform for Identity {
    fn apply(&self, x: u64) -> u64 {
        x
    }
}

/// Appends its digit to a log when it is dropped.
struct Witness<'a>(&'a Cell<u64>, u64);

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() * 10 + self.1);
    }
}

#[inline(never)]
fn largest<T: PartialOrd + Copy, const N: usize>(values: [T; N]) -> T {
    values.into_iter().fold(values[0], |best, value| if value > best { value } else { best })
}

#[inline(never)]
fn repeat(times: u8, action: &mut dyn FnMut(u8)) {
    (0..times).for_each(action);
}

fn adder(step: u128) -> impl Fn(u128) -> u128 {
    move |x| x.wrapping_add(step)
}

/// Passes a value to a function that is chosen at run time, and takes one back.
fn through_pointer<T>(value: T, choice: u8, functions: [fn(T) -> T; 2]) -> T {
    opaque(functions)[usize::from(choice % 2)](value)
}

fn reversed<const N: usize>(bytes: u128, choice: u8) -> [u8; N] {
    let mut array = [0; N];
    array.copy_from_slice(&bytes.to_le_bytes()[..N]);
    let reverse = |mut array: [u8; N]| {
        array.reverse();
        array
    };
    through_pointer(array, choice, [reverse, |array| array])
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Record(i8, f64, u16, u128);

#[derive(Clone, Copy)]
#[repr(C)]
struct Pair(u8, u128);

#[inline(never)]
#[allow(improper_ctypes_definitions)]
extern "C" fn in_c(sign: i8, record: Record, flag: bool, pair: Pair, wide: i128) -> Record {
    let Record(small, real, count, bits) = record;
    Record(
        small ^ sign,
        real,
        count + u16::from(flag) + u16::from(pair.0),
        bits ^ pair.1 ^ wide as u128,
    )
}

#[inline(never)]
#[allow(clippy::too_many_arguments)]
fn many(a: i8, b: u16, c: f32, d: i64, e: bool, f: f64, g: u128, h: (i8, i16), _: ()) -> i128 {
    let small = i128::from(a) + i128::from(b) * 3 + i128::from(h.0) * 5 + i128::from(h.1) * 7;
    (small + c as i128 + i128::from(d) + i128::from(e)) ^ f as i128 ^ g as i128
}

group! {
    fn group: language_calls, LANGUAGE_CALLS;

    |a: u16| {
        let (mut n, mut steps) = (u64::from(a) + 1, 0_u32);
        while n != 1 {
            n = if n % 2 == 0 { n / 2 } else { 3 * n + 1 };
            steps += 1;
        }
        steps
    };
    |a: u8, b: u8| {
        let mut total = 0_u32;
        'rows: for row in 0..=a {
            for column in (0..b).rev().step_by(3) {
                if column == row { continue 'rows }
                if total > 100_000 { break 'rows }
                total += u32::from(row ^ column);
            }
        }
        total
    };
    // LLVM replaces these loops by formulas, in integers of odd widths.
    |a: u16| ((0..u64::from(a)).sum::<u64>(), (0..u32::from(a)).map(|k| k * k).sum::<u32>());
    |a: u64| { let (mut x, mut ones) = (a, 0_u8); while x != 0 { x &= x - 1; ones += 1 } ones };

    |a: i8, b: i8, c: i8| largest([a, b, c]);
    |a: u128, b: u128| largest([a, b, 77, a ^ b]);
    |x: f32, y: f32| largest([x, y]);
    |a: u128, b: u128| adder(a)(adder(!b)(b));
    |a: u64, k: u8| { let mut x = a; repeat(k, &mut |i| x = x.rotate_left(5) ^ u64::from(i)); x };

    |a: u64, b: u128, k: u8| {
        let choices: [&dyn Transform; 3] = [&Shift(k), &Affine(a, b), &Identity];
        let chosen = opaque(choices)[usize::from(k % 3)];
        (chosen.twice(a), core::mem::size_of_val(chosen) + core::mem::align_of_val(chosen))
    };
    |a: u32, k: u8| {
        let choices: [&dyn core::any::Any; 2] = [&a, &k];
        opaque(choices)[usize::from(k % 2)].downcast_ref::<u32>().copied()
    };
    |k: u8| {
        let log = Cell::new(0);
        {
            let (first, _second) = (Witness(&log, 1), Witness(&log, 2));
            let _third = (k % 3 == 0).then(|| Witness(&log, 3));
            if k % 2 == 0 { drop(first) }
        }
        log.get()
    };

    |a: i8, k: u8| through_pointer(a, k, [i8::wrapping_neg, i8::signum]);
    |a: u16, k: u8| through_pointer(a, k, [u16::swap_bytes, u16::reverse_bits]);
    |a: i128, k: u8| through_pointer(a, k, [i128::wrapping_neg, |a| a >> 3]);
    |x: f64, k: u8| through_pointer(x, k, [f64::recip, |x| x * 0.3]);
    |a: u8, k: u8| through_pointer(a > 9, k, [|x| !x, |x| x]);
    |a: u8, b: u128, k: u8| through_pointer((a > 9, b), k, [|(a, b)| (!a, b / 3), |x| x]);
    |a: u128, k: u8| through_pointer(a.checked_add(9), k, [|x| x.map(|x| !x), |_| None]);
    |a: u64, k: u8| hash(through_pointer(words(a, 1), k, [|x| x.map(|x| x / 3), |x| x]));
    |a: u64, k: u8| hash(through_pointer([a as u16, 1, (a >> 16) as u16], k, [|[a, b, c]| [c, a, b], |x| x]));
    |a: u128, k: u8| (reversed::<1>(a, k), reversed::<2>(a, k));
    |a: u128, k: u8| (reversed::<3>(a, k), reversed::<4>(a, k));
    |a: u128, k: u8| (reversed::<5>(a, k), reversed::<6>(a, k));
    |a: u128, k: u8| (reversed::<7>(a, k), reversed::<8>(a, k));
    |a: u128, k: u8| (reversed::<9>(a, k), reversed::<12>(a, k));
    |a: u128, k: u8| (reversed::<15>(a, k), reversed::<16>(a, k));

    |a: i64, b: u128, x: f32| many(a as i8, a as u16, x, a, a < 0, x.into(), b, (b as i8, b as i16), ());
    |a: i8, b: u128, k: u8| {
        let Record(small, real, count, bits) =
            in_c(a, Record(-3, k.into(), 9, b), k > 9, Pair(k, b >> 7), a.into());
        (i64::from(small) + real as i64 * 1000 + i64::from(count) * 1_000_000, bits)
    };
}
