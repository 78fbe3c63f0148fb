//! The GPU's conversions for 16-bit floats. This file becomes a module of the `half` crate.

/// One `cvt` instruction, between the bits of two floats.
macro_rules! convert {
    ($instruction:literal, $to:ident, $from:ident, $bits:expr) => {{
        let converted;
        // SAFETY: the instruction only reads one register and writes another.
        unsafe {
            core::arch::asm!(
                concat!($instruction, " {}, {};"),
                out($to) converted,
                in($from) $bits,
                options(pure, nomem, nostack),
            );
        }
        converted
    }};
}

#[inline(always)]
pub(crate) fn f32_to_f16(value: f32) -> u16 {
    convert!("cvt.rn.f16.f32", reg16, reg32, value.to_bits())
}

#[inline(always)]
pub(crate) fn f64_to_f16(value: f64) -> u16 {
    convert!("cvt.rn.f16.f64", reg16, reg64, value.to_bits())
}

#[inline(always)]
pub(crate) fn f16_to_f32(bits: u16) -> f32 {
    f32::from_bits(convert!("cvt.f32.f16", reg32, reg16, bits))
}

/// GPUs before sm_80 have no instruction for this, and PTX for them may not name it.
#[inline(always)]
pub(crate) fn f32_to_bf16(value: f32) -> u16 {
    const HAS_INSTRUCTION: bool = env!("CUDA_ARCH").as_bytes()[0] >= b'8';
    if HAS_INSTRUCTION {
        convert!("cvt.rn.bf16.f32", reg16, reg32, value.to_bits())
    } else {
        crate::bf16::from_f32_const(value).to_bits()
    }
}

/// A `bf16` is the upper half of an `f32`.
#[inline(always)]
pub(crate) fn bf16_to_f32(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}
