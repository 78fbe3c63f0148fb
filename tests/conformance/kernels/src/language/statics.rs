//! Statics and constants: large ones, and ones that point to others.

use super::data::opaque;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

const fn table<const N: usize>() -> [u32; N] {
    let (mut table, mut k) = ([0; N], 0);
    while k < N {
        table[k] = (k as u32).wrapping_mul(2_654_435_761) >> 7;
        k += 1;
    }
    table
}

/// More than the 64 KiB of a GPU's constant memory.
static LARGE: [u32; 20_000] = table();
const LARGE_CONSTANT: &[u32; 17_000] = &table();
static SMALL: [u32; 5] = table();
static WIDE: (u8, u128, f64) = (3, u128::MAX / 7, 0.1);
static SLICES: [&[u32]; 3] = [&SMALL, &LARGE, &[4, 5]];
static NAMES: [&str; 3] = ["one", "fünf", ""];
static FUNCTIONS: [fn(u32) -> u32; 3] = [u32::count_ones, u32::swap_bytes, |x| x / 3];
static OBJECTS: [&(dyn Fn(u32) -> u32 + Sync); 2] = [&|x| x ^ SMALL[3], &u32::reverse_bits];
static NEVER_WRITTEN: AtomicU32 = AtomicU32::new(41);
static mut MUTABLE: [u16; 3] = [7, 8, 9];

#[repr(align(128))]
struct Aligned([u8; 3]);

static ALIGNED: Aligned = Aligned([1, 2, 3]);

struct Link(u32, Option<&'static Link>);

static FIRST: Link = Link(10, Some(&SECOND));
static SECOND: Link = Link(20, Some(&THIRD));
static THIRD: Link = Link(30, None);

group! {
    fn group: language_statics, LANGUAGE_STATICS;

    |k: u16| LARGE.get(usize::from(k)).copied();
    |k: u16| LARGE_CONSTANT.get(usize::from(k)).copied();
    |k: u8| SMALL[usize::from(k % 5)];
    |k: u8| { let wide = opaque(&WIDE); (wide.1 >> (k % 128), wide.2 as u8 + wide.0) };
    |k: u8, i: u8| SLICES[usize::from(k % 3)].get(usize::from(i % 8)).copied();
    |k: u8, i: u8| (if k > 99 { &SMALL[..] } else { &[1, 2, 3] }).get(usize::from(i % 6)).copied();
    |k: u8| NAMES[usize::from(k % 3)].chars().nth(1);
    |a: u32, k: u8| FUNCTIONS[usize::from(k % 3)](a);
    |a: u32, k: u8| OBJECTS[usize::from(k % 2)](a);
    |k: u8| (0..k % 5).try_fold(&FIRST, |link, _| link.1).map(|link| link.0);
    |k: u8| core::ptr::eq(SLICES[usize::from(k % 3)].as_ptr(), SMALL.as_ptr());
    |k: u8| (opaque(&ALIGNED) as *const Aligned as usize % 128, ALIGNED.0[usize::from(k % 3)]);
    |a: u32| NEVER_WRITTEN.load(Relaxed) ^ a;
    // SAFETY: nothing writes it.
    |k: u8| unsafe { MUTABLE[usize::from(k % 3)] };
}
