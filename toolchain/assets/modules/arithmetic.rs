//! Arithmetic that libNVVM lacks or gets wrong, built from instructions that it gets right.
//!
//! This file becomes a module of `rustc_codegen_nvvm`.

use crate::builder::Builder;
use crate::llvm::Value;
use rustc_codegen_ssa::common::IntPredicate::{IntEQ, IntNE, IntSLT, IntUGT, IntULT};
use rustc_codegen_ssa::common::TypeKind;
use rustc_codegen_ssa::traits::{BaseTypeMethods, BuilderMethods, ConstMethods, OverflowOp};
use rustc_span::{sym, Symbol};

impl<'ll> Builder<'_, 'll, '_> {
    /// The wrapped result of `a op b`, and whether it overflowed.
    pub(crate) fn overflowing(
        &mut self,
        op: OverflowOp,
        signed: bool,
        a: &'ll Value,
        b: &'ll Value,
    ) -> (&'ll Value, &'ll Value) {
        let result = match op {
            OverflowOp::Add => self.add(a, b),
            OverflowOp::Sub => self.sub(a, b),
            OverflowOp::Mul => self.mul(a, b),
        };
        let overflowed = match (op, signed) {
            (OverflowOp::Add, false) => self.icmp(IntULT, result, a),
            (OverflowOp::Sub, false) => self.icmp(IntULT, a, b),
            // A sum overflows if its sign is that of neither term. A difference is `a - result = b`.
            (OverflowOp::Add, true) => self.has_sign_of_neither(result, a, b),
            (OverflowOp::Sub, true) => self.has_sign_of_neither(a, result, b),
            (OverflowOp::Mul, _) if self.width(a) < 128 => {
                let wide = self.type_ix(2 * self.width(a));
                let [a, b, result] = [a, b, result].map(|value| self.intcast(value, wide, signed));
                let exact = self.mul(a, b);
                self.icmp(IntNE, exact, result)
            }
            (OverflowOp::Mul, false) => self.product_exceeds_128_bits(a, b),
            (OverflowOp::Mul, true) => self.product_exceeds_i128(a, b),
        };
        (result, overflowed)
    }

    /// A sum or difference that stops at the type's limits.
    pub(crate) fn saturating(
        &mut self,
        op: OverflowOp,
        signed: bool,
        a: &'ll Value,
        b: &'ll Value,
    ) -> &'ll Value {
        let (result, overflowed) = self.overflowing(op, signed, a, b);
        let all_ones = u128::MAX >> (128 - self.width(a));
        let limit = match (op, signed) {
            // Either operation can only overflow away from zero, on the side of `a`.
            (_, true) => {
                let negative = self.is_negative(a);
                let max = all_ones >> 1;
                self.select(negative, self.like(a, max + 1), self.like(a, max))
            }
            (OverflowOp::Add, false) => self.like(a, all_ones),
            (_, false) => self.like(a, 0),
        };
        self.select(overflowed, limit, result)
    }

    /// Rotates by any count. libNVVM's own 64-bit rotation needs the count to be below 64.
    pub(crate) fn rotate(
        &mut self,
        left: bool,
        value: &'ll Value,
        count: &'ll Value,
    ) -> &'ll Value {
        let count = if left { count } else { self.neg(count) };
        let last = self.like(value, u128::from(self.width(value) - 1));
        let up = self.and(count, last);
        let back = self.neg(up);
        let down = self.and(back, last);
        let (high, low) = (self.shl(value, up), self.lshr(value, down));
        self.or(high, low)
    }

    /// Counts or reverses the bits of a 128-bit integer, from the same intrinsic on its two halves.
    pub(crate) fn bits_of_128(&mut self, intrinsic: Symbol, value: &'ll Value) -> &'ll Value {
        let [low, high] = self.halves(value);
        let mut on_halves = |name: &str, flags: &[&'ll Value]| {
            [low, high].map(|half| {
                let function = self.get_intrinsic(&format!("llvm.{}.i64", name));
                let result = self.call(self.type_i1(), function, &[&[half], flags].concat(), None);
                self.zext(result, self.type_i128())
            })
        };
        match intrinsic {
            sym::ctpop => {
                let [of_low, of_high] = on_halves("ctpop", &[]);
                self.add(of_low, of_high)
            }
            sym::bswap | sym::bitreverse => {
                let [of_low, of_high] = on_halves(intrinsic.as_str(), &[]);
                let raised = self.shl(of_low, self.like(value, 64));
                self.or(raised, of_high)
            }
            _ => unreachable!("`{}` does not count or reverse bits", intrinsic),
        }
    }

    /// The number of zeros at one end of a 128-bit integer.
    pub(crate) fn zeros_of_128(&mut self, leading: bool, value: &'ll Value) -> &'ll Value {
        let [low, high] = self.halves(value);
        let (name, near, far) =
            if leading { ("llvm.ctlz.i64", high, low) } else { ("llvm.cttz.i64", low, high) };
        let near_is_empty = self.icmp(IntEQ, near, self.const_u64(0));
        let counted = self.select(near_is_empty, far, near);
        let skipped = self.select(near_is_empty, self.const_u64(64), self.const_u64(0));
        let arguments = [counted, self.const_bool(false)];
        let zeros = self.call(self.type_i1(), self.get_intrinsic(name), &arguments, None);
        let total = self.add(zeros, skipped);
        self.zext(total, self.type_i128())
    }

    /// The exact remainder. libNVVM's `frem` is `a - trunc(a / b) * b`, with all of its roundings.
    pub(crate) fn remainder(&mut self, a: &'ll Value, b: &'ll Value) -> &'ll Value {
        let name = if self.width(a) == 32 { "__nv_fmodf" } else { "__nv_fmod" };
        self.call(self.type_i1(), self.get_intrinsic(name), &[a, b], None)
    }

    /// Flips a float's sign bit. The GPU's own negation would replace a NaN's other bits too.
    pub(crate) fn flip_sign(&mut self, value: &'ll Value) -> &'ll Value {
        let width = self.width(value);
        let bits = self.bitcast(value, self.type_ix(width));
        let flipped = self.xor(bits, self.like(bits, 1 << (width - 1)));
        self.bitcast(flipped, self.val_ty(value))
    }

    /// The number of bits in an integer or a float.
    pub(crate) fn width(&self, value: &'ll Value) -> u64 {
        let llty = self.val_ty(value);
        match self.type_kind(llty) {
            TypeKind::Integer => self.int_width(llty),
            _ => self.float_width(llty) as u64,
        }
    }

    /// A constant of the same integer type as `model`.
    pub(crate) fn like(&self, model: &'ll Value, constant: u128) -> &'ll Value {
        self.const_uint_big(self.val_ty(model), constant)
    }

    fn is_negative(&mut self, value: &'ll Value) -> &'ll Value {
        self.icmp(IntSLT, value, self.like(value, 0))
    }

    fn has_sign_of_neither(&mut self, sum: &'ll Value, a: &'ll Value, b: &'ll Value) -> &'ll Value {
        let (against_a, against_b) = (self.xor(sum, a), self.xor(sum, b));
        let against_both = self.and(against_a, against_b);
        self.is_negative(against_both)
    }

    /// The low and the high 64 bits.
    fn halves(&mut self, value: &'ll Value) -> [&'ll Value; 2] {
        let high = self.lshr(value, self.like(value, 64));
        [value, high].map(|half| self.trunc(half, self.type_i64()))
    }

    /// Long multiplication in base 2^64, of which only the digits above the second matter.
    fn product_exceeds_128_bits(&mut self, a: &'ll Value, b: &'ll Value) -> &'ll Value {
        let [a_low, a_high] = self.halves(a).map(|half| self.zext(half, self.type_i128()));
        let [b_low, b_high] = self.halves(b).map(|half| self.zext(half, self.type_i128()));
        let highest = self.mul(a_high, b_high);
        let has_highest = self.icmp(IntNE, highest, self.like(a, 0));

        // If `highest` is zero then so is one cross product, and this sum cannot wrap.
        let lowest = self.mul(a_low, b_low);
        let mut middle = self.lshr(lowest, self.like(a, 64));
        for (x, y) in [(a_low, b_high), (a_high, b_low)] {
            let cross = self.mul(x, y);
            middle = self.add(middle, cross);
        }
        let carries = self.icmp(IntUGT, middle, self.like(a, u64::MAX.into()));
        self.or(has_highest, carries)
    }

    fn product_exceeds_i128(&mut self, a: &'ll Value, b: &'ll Value) -> &'ll Value {
        let signs = self.xor(a, b);
        let [a, b] = [a, b].map(|value| {
            let (negative, negated) = (self.is_negative(value), self.neg(value));
            self.select(negative, negated, value)
        });
        // A negative product may be one larger than a positive one.
        let allowance = self.lshr(signs, self.like(a, 127));
        let limit = self.add(self.like(a, i128::MAX as u128), allowance);
        let magnitude = self.mul(a, b);
        let too_large = self.icmp(IntUGT, magnitude, limit);
        let wrapped = self.product_exceeds_128_bits(a, b);
        self.or(too_large, wrapped)
    }
}
