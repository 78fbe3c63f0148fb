//! Values and elements of awkward layouts, on their way into and out of a kernel.

use bytemuck::{Pod, Zeroable};
use ndstream_kernels::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(16))]
pub struct Aligned16(pub [u32; 4]);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Aligned64(pub [u64; 8]);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct Packed(pub u8, pub u64, pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, packed)]
pub struct PackedPair(pub u8, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Wide(pub u64, pub u64, pub u128);

/// Mixes all bytes, so that a wrong or misplaced one shows.
fn digest(hash: u64, value: &impl Pod) -> u64 {
    let bytes = bytemuck::bytes_of(value).iter();
    bytes.fold(hash, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Each value follows a byte, so that its alignment decides where it lies.
#[elementwise]
pub fn aligned_values(x: &mut u64, a: u8, b: Aligned16, c: i8, d: Aligned64, e: u8, f: u128) {
    *x = digest(digest(digest(digest(*x, &[a, c as u8, e]), &b), &d), &f);
}

#[elementwise]
pub fn odd_values(x: &mut u64, a: [u8; 3], b: Packed, c: PackedPair, d: f16, e: Wide, f: [u16; 5]) {
    *x = digest(digest(digest(digest(digest(digest(*x, &a), &b), &c), &d), &e), &f);
}

#[elementwise]
pub fn odd_elements(a: &u128, b: &Aligned64, c: &Packed, d: &[u8; 3], e: &bf16) -> (Wide, f16) {
    let hash = digest(digest(digest(digest(0, b), c), d), e);
    (Wide(hash, c.1, a.rotate_left(hash as u32)), f16::from_bits(hash as u16 & 0x3fff))
}
