//! Keeps LLVM 7 from assuming that every loop and every recursion ends.
//!
//! C allows that assumption, and Rust does not. With it, `if index >= len { loop {} }` vanishes,
//! and takes the following bounds check along. So each cycle gets a call that counts as an effect,
//! and that becomes no instruction.
//!
//! This file becomes a module of `rustc_codegen_nvvm`.

use crate::context::CodegenCx;
use crate::llvm::*;
use libc::c_uint;
use rustc_hash::FxHashMap;
use std::iter::successors;

extern "C" {
    fn LLVMGetFirstInstruction(block: &BasicBlock) -> Option<&Value>;
    fn LLVMGetNextInstruction(instruction: &Value) -> Option<&Value>;
    fn LLVMGetBasicBlockTerminator(block: &BasicBlock) -> Option<&Value>;
    fn LLVMGetNumSuccessors(terminator: &Value) -> c_uint;
    fn LLVMGetSuccessor(terminator: &Value, index: c_uint) -> &BasicBlock;
    fn LLVMIsACallInst(value: &Value) -> Option<&Value>;
    fn LLVMIsAFunction(value: &Value) -> Option<&Value>;
    fn LLVMGetCalledValue(call: &Value) -> &Value;
}

/// An instruction, and the block that it jumps to or that starts the function it calls.
type Edge<'ll> = (&'ll Value, &'ll BasicBlock);

/// # Safety
/// All functions of the context's module must be complete.
pub(crate) unsafe fn mark_cycles(cx: &CodegenCx<'_, '_>) {
    let effect = cx.get_intrinsic("llvm.sideeffect");
    let builder = LLVMCreateBuilderInContext(cx.llcx);
    let functions = successors(LLVMGetFirstFunction(cx.llmod), |&last| LLVMGetNextFunction(last));

    // A depth-first search. Each cycle has an edge back to a block on the current path.
    let mut is_on_path: FxHashMap<*const BasicBlock, bool> = FxHashMap::default();
    let starts = functions.filter_map(|function| Some((function, first_block(function)?)));
    let mut path: Vec<(Option<&BasicBlock>, Vec<Edge<'_>>)> = vec![(None, starts.collect())];
    while let Some((block, edges)) = path.last_mut() {
        match edges.pop() {
            Some((instruction, target)) => match is_on_path.get(&(target as _)) {
                Some(true) => {
                    LLVMPositionBuilderBefore(builder, instruction);
                    LLVMRustBuildCall(builder, effect, [].as_ptr(), 0, None);
                }
                Some(false) => {}
                None => {
                    is_on_path.insert(target, true);
                    path.push((Some(target), edges_from(target)));
                }
            },
            None => {
                is_on_path.extend(block.map(|block| (block as *const _, false)));
                path.pop();
            }
        }
    }
    LLVMDisposeBuilder(builder);
}

unsafe fn first_block(function: &Value) -> Option<&BasicBlock> {
    (LLVMIsDeclaration(function) == False).then(|| LLVMGetFirstBasicBlock(function))
}

unsafe fn edges_from(block: &BasicBlock) -> Vec<Edge<'_>> {
    let instructions =
        successors(LLVMGetFirstInstruction(block), |&last| LLVMGetNextInstruction(last));
    let calls = instructions.filter_map(|instruction| {
        let callee = LLVMIsAFunction(LLVMGetCalledValue(LLVMIsACallInst(instruction)?))?;
        Some((instruction, first_block(callee)?))
    });
    let jumps = LLVMGetBasicBlockTerminator(block).into_iter().flat_map(|jump| {
        (0..LLVMGetNumSuccessors(jump)).map(move |index| (jump, LLVMGetSuccessor(jump, index)))
    });
    calls.chain(jumps).collect()
}
