//! Enums, patterns, structs, arrays and slices.

use core::mem::{align_of, size_of};
use core::num::NonZeroU16;

/// Returns its argument, which the optimiser can then no longer see through.
#[inline(never)]
pub fn opaque<T: Copy>(value: T) -> T {
    // SAFETY: a reference is valid for reads.
    unsafe { core::ptr::read_volatile(&value) }
}

#[derive(Clone, Copy)]
enum Shape {
    Empty,
    Circle(f32),
    Box { width: u8, height: u64 },
    Wide(i128),
    Nested(Option<NonZeroU16>, bool),
}

#[inline(never)]
fn shape(kind: u8, bits: u128) -> Shape {
    match kind % 5 {
        0 => Shape::Empty,
        1 => Shape::Circle(f32::from(bits as u16)),
        2 => Shape::Box { width: bits as u8, height: (bits >> 8) as u64 },
        3 => Shape::Wide(bits as i128),
        _ => Shape::Nested(NonZeroU16::new(bits as u16), bits & 16 == 0),
    }
}

#[inline(never)]
fn measure(shape: Shape) -> i128 {
    match shape {
        Shape::Empty => -1,
        Shape::Circle(radius) => (radius * radius) as i128,
        Shape::Box { width: 0, .. } => -2,
        Shape::Box { width, height } => i128::from(width) * i128::from(height),
        Shape::Wide(value @ i128::MIN..=-1) => value / 3,
        Shape::Wide(value) => value,
        Shape::Nested(Some(count), true) => count.get().into(),
        Shape::Nested(Some(_), false) | Shape::Nested(None, _) => -3,
    }
}

#[inline(never)]
fn halve(value: u128) -> Result<u128, u8> {
    if value % 2 == 0 {
        Ok(value / 2)
    } else {
        Err(value as u8)
    }
}

#[inline(never)]
fn quarter(value: u128) -> Result<u128, u8> {
    halve(halve(value)?)
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Mixed {
    small: u8,
    wide: u128,
    real: f64,
    flag: bool,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Aligned(u32, u8);

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Packed(u8, u64, u16, u128);

#[derive(Clone, Copy)]
#[repr(C, packed(2))]
struct PackedPair(u16, u64);

#[derive(Clone, Copy)]
union Bits {
    real: f32,
    bytes: [u8; 4],
}

pub fn words(a: u64, b: u64) -> [u32; 12] {
    let mut state = a;
    [0; 12].map(|_: u8| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(b | 1);
        (state >> 40) as u32
    })
}

pub fn hash<T: Into<u64>>(values: impl IntoIterator<Item = T>) -> u64 {
    values.into_iter().fold(7, |hash, value| hash.wrapping_mul(1_000_003) ^ value.into())
}

group! {
    fn group: language_data, LANGUAGE_DATA;

    |k: u8, a: u128| measure(shape(k, a));
    |k: u8, a: u128| measure(opaque([shape(k, a), shape(k / 5, !a)])[usize::from(k % 2)]);
    |a: u128| quarter(a).ok();
    |a: u128| quarter(a).map_err(u16::from).err();
    |a: u128, b: u128| opaque(a.checked_add(b)).or(opaque(None)).and_then(|c| c.checked_mul(3));
    |a: u8| opaque([None, Some(None), Some(Some(a > 9))])[usize::from(a % 3)].flatten();
    |a: u32| opaque(char::from_u32(a)).map(char::len_utf8);
    |a: u8| match a { 0 => 5, 1 => 77, 2 => 13, 3 => -4, 4 => 90, 5 => 1, 6 => 8, _ => 0_i16 };
    |a: u8| match a { 0 | 2 | 5 => 1.5, 1 => 2.5, 3 => -1.0, 4 => 9.0, 6 => 0.1, _ => 0.0_f64 };
    |a: u8| ["zero", "one", "two", "three", "four", "five"].get(usize::from(a)).map(|s| s.len());
    |a: i128| match a { i128::MIN => 1, -1 => 2, 0 => 3, 0x1_0000_0000_0000_0000 => 4, _ => 5_u8 };
    |a: i8, b: u8| match (a, b) { (0, _) => 0, (x, y) if x as u8 > y => 1, (_, 9..=99) => 2, _ => 3 };

    |a: u8, b: u128| opaque((a, b));
    |a: u128, b: u64| opaque((a, b));
    |a: u8, b: u128| { let pairs = opaque([(a, b), (!a, !b)]); pairs[usize::from(a % 2)] };
    |a: u8, b: u128| { let x = opaque((a, b)); (&x.1 as *const u128 as usize % 16, x.1) };
    |a: u8, b: u128, x: f64| {
        let first = opaque(Mixed { small: a, wide: b, real: x, flag: a > 7 });
        first.partial_cmp(&opaque(Mixed { real: 1.0, ..first }))
    };
    |a: u32, b: u8| {
        let x = opaque([Aligned(a, b), Aligned(!a, !b)]);
        let chosen = &x[usize::from(b % 2)];
        (opaque(chosen) as *const Aligned as usize % 64, chosen.0 ^ u32::from(chosen.1))
    };
    |a: u64, b: u128, k: u8| {
        let mut x = opaque([Packed(k, a, a as u16, b); 3]);
        x[usize::from(k % 3)].1 ^= 0x0102_0304_0506_0708;
        x[usize::from(k % 2)].3 >>= 1;
        (x[1].1 + u64::from(x[2].2) + u64::from(x[0].0), x[1].3)
    };
    |a: u16, b: u64| { let x = opaque([PackedPair(a, b); 2])[usize::from(a % 2)]; (x.0, x.1) };
    |a: u8| [size_of::<(u8, u128)>(), align_of::<u128>(), size_of::<Packed>()][usize::from(a % 3)];
    // SAFETY: any four bytes are both a float and an array.
    |x: f32| unsafe { opaque(Bits { real: x }).bytes };
    // SAFETY: the eight bytes lie inside the array.
    |a: u128, k: u8| unsafe {
        let bytes = a.to_le_bytes();
        bytes.as_ptr().add(usize::from(k % 9)).cast::<u64>().read_unaligned()
    };

    |a: u64, b: u64, k: u8| words(a, b).get(usize::from(k % 16)).copied();
    |a: u64, b: u64, k: u8| words(a, b).get(usize::from(k % 8)..usize::from(k / 16)).map(<[_]>::len);
    |a: u64, k: u8| { let mut x = [[0_u8; 7]; 9]; x[a as usize % 9][usize::from(k % 7)] = k; hash(x[4]) };
    |a: u64, k: u8| { let mut x = [a; 200]; x[usize::from(k % 200)] = 1; hash(opaque(x)) };
    |a: u64, b: u64, k: u8| match words(a, b)[..usize::from(k % 5)] {
        [] => 0,
        [only] => only,
        [first, .., last] => first ^ last,
    };
    |a: u8, b: u8| (opaque([a, 1, 2]) == [b, 1, 2], opaque([a; 7]) == [b; 7]);
    |a: u8, b: u8| (opaque([a; 13]) == [b; 13], opaque([a; 16]) == [b; 16]);
    |a: u64, b: u64| (words(a % 3, 1) == words(b % 3, 1), words(a, 1).cmp(&words(b, 1)));
    |a: u128, b: u128, k: u8| a.to_be_bytes()[..usize::from(k % 17)].cmp(&b.to_be_bytes()[..9]);
    |a: u64, k: u8| { let mut x = words(a, 1); x.copy_within(2..9, usize::from(k % 6)); hash(x) };
    |a: u64, k: u8| { let mut x = words(a, 1); x[..usize::from(k % 13)].fill(0); hash(x) };
    |a: u64, k: u8| { let mut x = words(a, 1); x.rotate_left(usize::from(k % 13)); hash(x) };
    |a: u64, k: u8| { let mut x = words(a, 1); x[usize::from(k % 13)..].reverse(); hash(x) };
    |a: u64, k: u8| {
        let (mut x, len) = (words(a, 1), usize::from(k % 7));
        let (left, right) = x.split_at_mut(6);
        left[..len].copy_from_slice(&right[..len]);
        core::mem::swap(&mut left[5], &mut right[0]);
        hash(x)
    };
}
