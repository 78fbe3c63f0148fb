//! `core::sync::atomic` for a GPU, among all threads of one device.
//!
//! Each operation is a relaxed access, with a fence before it to release and one after it to
//! acquire. This file becomes a module of `rustc_codegen_nvvm`.

use crate::asm::inline_asm_call;
use crate::builder::Builder;
use crate::llvm::{self, Bool, False, Value};
use crate::stack::IS_ON_STACK;
use libc::c_uint;
use rustc_codegen_ssa::common::AtomicOrdering::{self, *};
use rustc_codegen_ssa::common::IntPredicate::{IntEQ, IntSGT, IntSLT, IntUGT, IntULT};
use rustc_codegen_ssa::common::{AtomicRmwBinOp, SynchronizationScope};
use rustc_codegen_ssa::traits::{
    BaseTypeMethods, BuilderMethods, ConstMethods, DerivedTypeMethods,
};
use rustc_codegen_ssa::MemFlags;
use rustc_target::abi::{Align, Size};

/// LLVM's number for the relaxed ordering.
const MONOTONIC: c_uint = 2;

extern "C" {
    fn LLVMBuildAtomicRMW<'ll>(
        builder: &llvm::Builder<'ll>,
        operation: c_uint,
        cell: &'ll Value,
        operand: &'ll Value,
        ordering: c_uint,
        single_thread: Bool,
    ) -> &'ll Value;

    fn LLVMBuildAtomicCmpXchg<'ll>(
        builder: &llvm::Builder<'ll>,
        cell: &'ll Value,
        expected: &'ll Value,
        new: &'ll Value,
        on_success: c_uint,
        on_failure: c_uint,
        single_thread: Bool,
    ) -> &'ll Value;
}

/// A change to an atomic integer.
#[derive(Clone, Copy)]
pub(crate) enum Update<'ll> {
    Combine(AtomicRmwBinOp, &'ll Value),
    Exchange { expected: &'ll Value, new: &'ll Value },
}

impl<'ll> Builder<'_, 'll, '_> {
    /// In PTX a volatile access is a relaxed one.
    pub(crate) fn load_atomically(
        &mut self,
        cell: &'ll Value,
        order: AtomicOrdering,
        size: Size,
    ) -> &'ll Value {
        self.fence_before(order);
        let value = self.load_relaxed(cell, size);
        self.fence_after(order);
        value
    }

    pub(crate) fn store_atomically(
        &mut self,
        value: &'ll Value,
        cell: &'ll Value,
        order: AtomicOrdering,
        size: Size,
    ) {
        self.fence_before(order);
        self.store_with_flags(value, cell, aligned_to(size), MemFlags::VOLATILE);
    }

    /// Returns what the cell held before.
    pub(crate) fn update_atomically(
        &mut self,
        cell: &'ll Value,
        update: Update<'ll>,
        order: AtomicOrdering,
    ) -> &'ll Value {
        let [on_stack, elsewhere, done] =
            ["on_stack", "elsewhere", "updated"].map(|name| self.append_sibling_block(name));
        self.fence_before(order);

        // The atomic instructions fault on a thread's stack, which no other thread can reach.
        let is_on_stack = self.call(self.type_i1(), self.get_intrinsic(IS_ON_STACK), &[cell], None);
        self.cond_br(is_on_stack, on_stack, elsewhere);

        self.switch_to_block(on_stack);
        let llty = self.element_type(self.val_ty(cell));
        let align = aligned_to(Size::from_bits(self.int_width(llty)));
        let from_stack = self.load(llty, cell, align);
        let new = self.updated(from_stack, update);
        self.store(new, cell, align);
        self.br(done);

        self.switch_to_block(elsewhere);
        let from_elsewhere = match update {
            _ if self.int_width(llty) < 32 => self.update_by_retrying(cell, update),
            Update::Exchange { expected, new } => self.compare_and_swap(cell, expected, new),
            Update::Combine(op, operand) => match instruction_for(op) {
                // SAFETY: the cell points to an integer of the operand's type.
                Some(code) => unsafe {
                    LLVMBuildAtomicRMW(self.llbuilder, code, cell, operand, MONOTONIC, False)
                },
                None => self.update_by_retrying(cell, update),
            },
        };
        let elsewhere = self.llbb();
        self.br(done);

        self.switch_to_block(done);
        let old = self.phi(llty, &[from_stack, from_elsewhere], &[on_stack, elsewhere]);
        self.fence_after(order);
        old
    }

    pub(crate) fn fence(&mut self, order: AtomicOrdering, scope: SynchronizationScope) {
        let instruction = match (scope, order) {
            // An empty statement that may touch memory holds back the compiler alone.
            (SynchronizationScope::SingleThread, _) => "",
            (_, SequentiallyConsistent) => "fence.sc.gpu;",
            _ => "fence.acq_rel.gpu;",
        };
        let (void, dialect) = (self.type_void(), llvm::AsmDialect::Att);
        inline_asm_call(self, instruction, "~{memory}", &[], void, true, false, dialect, &[]);
    }

    fn fence_before(&mut self, order: AtomicOrdering) {
        if matches!(order, Release | AcquireRelease | SequentiallyConsistent) {
            self.fence(order, SynchronizationScope::CrossThread);
        }
    }

    fn fence_after(&mut self, order: AtomicOrdering) {
        if matches!(order, Acquire | AcquireRelease | SequentiallyConsistent) {
            self.fence(Acquire, SynchronizationScope::CrossThread);
        }
    }

    fn load_relaxed(&mut self, cell: &'ll Value, size: Size) -> &'ll Value {
        let value = self.volatile_load(self.type_ix(size.bits()), cell);
        // SAFETY: the value is a load instruction.
        unsafe { llvm::LLVMSetAlignment(value, size.bytes() as c_uint) };
        value
    }

    /// Returns what the cell held before.
    fn compare_and_swap(
        &mut self,
        cell: &'ll Value,
        expected: &'ll Value,
        new: &'ll Value,
    ) -> &'ll Value {
        // SAFETY: the cell points to an integer of the type of both values.
        let outcome = unsafe {
            LLVMBuildAtomicCmpXchg(self.llbuilder, cell, expected, new, MONOTONIC, MONOTONIC, False)
        };
        self.extract_value(outcome, 0)
    }

    /// For what no instruction does. It swaps the whole word around the cell, until no other
    /// thread has changed that word in between.
    fn update_by_retrying(&mut self, cell: &'ll Value, update: Update<'ll>) -> &'ll Value {
        let llty = self.element_type(self.val_ty(cell));
        let size = Size::from_bits(self.int_width(llty).max(32));
        let word_type = self.type_ix(size.bits());
        let address = self.ptrtoint(cell, self.type_isize());
        let offset = self.and(address, self.const_usize(size.bytes() - 1));
        let (bytes, back) = (self.pointercast(cell, self.type_i8p()), self.neg(offset));
        let word = self.gep(self.type_i8(), bytes, &[back]);
        let word = self.pointercast(word, self.type_ptr_to(word_type));
        let offset = self.intcast(offset, word_type, false);
        let shift = self.mul(offset, self.like(offset, 8));

        let (first, before) = (self.load_relaxed(word, size), self.llbb());
        let [again, done] = ["try_again", "swapped"].map(|name| self.append_sibling_block(name));
        self.br(again);

        self.switch_to_block(again);
        let expected = self.phi(word_type, &[first], &[before]);
        let old = self.lshr(expected, shift);
        let old = self.intcast(old, llty, false);
        let new = self.updated(old, update);
        let changes = self.xor(old, new);
        let changes = self.intcast(changes, word_type, false);
        let changes = self.shl(changes, shift);
        let wanted = self.xor(expected, changes);
        let found = self.compare_and_swap(word, expected, wanted);
        self.add_incoming_to_phi(expected, found, again);
        let swapped = self.icmp(IntEQ, found, expected);
        self.cond_br(swapped, done, again);

        self.switch_to_block(done);
        old
    }

    /// What the update makes of `old`.
    fn updated(&mut self, old: &'ll Value, update: Update<'ll>) -> &'ll Value {
        use AtomicRmwBinOp::*;
        let (comparison, against, new) = match update {
            Update::Combine(AtomicXchg, operand) => return operand,
            Update::Combine(AtomicAdd, operand) => return self.add(old, operand),
            Update::Combine(AtomicSub, operand) => return self.sub(old, operand),
            Update::Combine(AtomicAnd, operand) => return self.and(old, operand),
            Update::Combine(AtomicOr, operand) => return self.or(old, operand),
            Update::Combine(AtomicXor, operand) => return self.xor(old, operand),
            Update::Combine(AtomicNand, operand) => {
                let both = self.and(old, operand);
                return self.not(both);
            }
            Update::Combine(AtomicMax, operand) => (IntSLT, operand, operand),
            Update::Combine(AtomicMin, operand) => (IntSGT, operand, operand),
            Update::Combine(AtomicUMax, operand) => (IntULT, operand, operand),
            Update::Combine(AtomicUMin, operand) => (IntUGT, operand, operand),
            Update::Exchange { expected, new } => (IntEQ, expected, new),
        };
        let replace = self.icmp(comparison, old, against);
        self.select(replace, new, old)
    }
}

/// One ordering that is as strong as both of a compare-exchange's.
pub(crate) fn strongest(success: AtomicOrdering, failure: AtomicOrdering) -> AtomicOrdering {
    match (success, failure) {
        (_, SequentiallyConsistent) => SequentiallyConsistent,
        (Relaxed, Acquire) => Acquire,
        (Release, Acquire) => AcquireRelease,
        _ => success,
    }
}

/// LLVM's number for the operation, if a GPU has an instruction for it.
fn instruction_for(op: AtomicRmwBinOp) -> Option<c_uint> {
    use AtomicRmwBinOp::*;
    Some(match op {
        AtomicXchg => 0,
        AtomicAdd => 1,
        AtomicSub => 2,
        AtomicAnd => 3,
        AtomicNand => return None,
        AtomicOr => 5,
        AtomicXor => 6,
        AtomicMax => 7,
        AtomicMin => 8,
        AtomicUMax => 9,
        AtomicUMin => 10,
    })
}

fn aligned_to(size: Size) -> Align {
    Align::from_bytes(size.bytes()).expect("an atomic's size is a power of two")
}
