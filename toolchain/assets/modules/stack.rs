//! Answers the question whether an atomic lies on a thread's stack, where atomic instructions fault.
//!
//! Code asks by calling a function that nothing defines. Once all crates are merged, each call is
//! replaced: by `false` if the pointer's origin shows, and else by a test at run time. libNVVM has
//! an intrinsic for this, but builds invalid code from it.
//!
//! This file becomes a module of `rustc_codegen_nvvm`.

use crate::llvm::*;
use libc::c_int;

/// Its signature is `fn(*const u8) -> bool`.
pub(crate) const IS_ON_STACK: &str = "__nvvm_is_on_stack";

extern "C" {
    type Use;
    fn LLVMGetFirstUse(value: &Value) -> Option<&Use>;
    fn LLVMGetUser(of: &Use) -> &Value;
    fn LLVMGetNumOperands(value: &Value) -> c_int;
    fn LLVMGetParamParent(argument: &Value) -> &Value;
    fn LLVMIsAConstant(value: &Value) -> Option<&Value>;
    fn LLVMIsAGetElementPtrInst(value: &Value) -> Option<&Value>;
    fn LLVMIsAPHINode(value: &Value) -> Option<&Value>;
    fn LLVMInstructionEraseFromParent(instruction: &Value);
}

/// # Safety
/// The module and its kernels must belong to the context.
pub(crate) unsafe fn answer_all<'ll>(
    module: &'ll Module,
    cx: &'ll Context,
    kernels: &[&'ll Value],
) {
    let question =
        match LLVMRustGetNamedValue(module, IS_ON_STACK.as_ptr().cast(), IS_ON_STACK.len()) {
            Some(function) => function,
            None => return,
        };
    let (instruction, constraints) = ("isspacep.local $0, $1;", "=b,l");
    let test = LLVMRustInlineAsm(
        LLVMRustGetFunctionType(question),
        instruction.as_ptr().cast(),
        instruction.len(),
        constraints.as_ptr().cast(),
        constraints.len(),
        False,
        False,
        AsmDialect::Att,
    );
    let builder = LLVMCreateBuilderInContext(cx);
    while let Some(call) = LLVMGetFirstUse(question).map(|found| LLVMGetUser(found)) {
        let pointer = LLVMGetOperand(call, 0);
        let answer = if may_be_on_stack(pointer, kernels, &mut Vec::new()) {
            LLVMPositionBuilderBefore(builder, call);
            LLVMRustBuildCall(builder, test, &pointer, 1, None)
        } else {
            LLVMConstNull(LLVMTypeOf(call))
        };
        LLVMReplaceAllUsesWith(call, answer);
        LLVMInstructionEraseFromParent(call);
    }
    LLVMDisposeBuilder(builder);
}

/// False if the pointer surely comes from a static or from a kernel's parameter.
unsafe fn may_be_on_stack<'ll>(
    pointer: &'ll Value,
    kernels: &[&'ll Value],
    visited: &mut Vec<&'ll Value>,
) -> bool {
    if visited.contains(&pointer) || LLVMIsAConstant(pointer).is_some() {
        return false;
    }
    visited.push(pointer);
    if LLVMIsAArgument(pointer).is_some() {
        // A kernel that is also called as a function could be given any pointer.
        let function = LLVMGetParamParent(pointer);
        return !kernels.contains(&function) || LLVMGetFirstUse(function).is_some();
    }
    let mut sources = if LLVMIsAGetElementPtrInst(pointer).or(LLVMIsABitCastInst(pointer)).is_some()
    {
        0..1
    } else if LLVMIsASelectInst(pointer).is_some() {
        1..3
    } else if LLVMIsAPHINode(pointer).is_some() {
        0..LLVMGetNumOperands(pointer) as u32
    } else {
        return true;
    };
    sources.any(|source| may_be_on_stack(LLVMGetOperand(pointer, source), kernels, visited))
}
