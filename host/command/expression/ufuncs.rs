//! The table of ufuncs. Each row has a closure for each class of dtypes that it takes.
//!
//! The 16-bit floats need no closures, since they are computed in `f32` and rounded.

use super::array::Array;
use super::formulas::*;
use super::mistake::Result;
use super::syntax::Comparison::*;
use super::ufunc::Rule::{self, *};
use super::ufunc::{Loop, Ufunc};
use crate::dtypes::with_type;
use ndstream::traits::{Scalar, Symbol};
use ndstream::{Expr, lit};
use std::f64::consts::{LN_2, LN_10};

// These take function pointers, so that they are compiled once for each type and not for each row.
fn unary<T: Scalar, S: Symbol>(operands: &[Array], formula: fn(Expr<T>) -> S) -> Result<Array> {
    Array::new(operands[0].typed::<T>().mapv(formula))
}

fn binary<T: Scalar, S: Symbol>(
    operands: &[Array],
    formula: fn(Expr<T>, Expr<T>) -> S,
) -> Result<Array> {
    let inputs = (operands[0].typed::<T>(), operands[1].typed::<T>());
    Array::new(operands[0].engine().lazy_map(inputs, formula))
}

macro_rules! ufuncs {
    ($(
        $constant:ident $name:literal $arity:ident $(($rule:expr))? { $($($class:ident)+ => $formula:expr;)+ }
    )*) => {
        $(pub const $constant: Ufunc = Ufunc {
            name: $name,
            arity: ufuncs!(@arity $arity),
            rule: [$($rule,)? Rule::Usual][0],
            loops: |dtype| None$(.or(
                with_type!(dtype, T in $($class)+ => (|operands| $arity::<T, _>(operands, $formula)) as Loop)
            ))+,
        };)*

        pub const UFUNCS: &[Ufunc] = &[$($constant),*];
    };
    (@arity unary) => { 1 };
    (@arity binary) => { 2 };
}

ufuncs! {
    ADD "add" binary { bools => |a, b| a | b; integers floats complexes => |a, b| a + b; }
    SUBTRACT "subtract" binary (NoBools("write `^`, or use `astype(int)`")) {
        integers floats complexes => |a, b| a - b;
    }
    MULTIPLY "multiply" binary { bools => |a, b| a & b; integers floats complexes => |a, b| a * b; }
    DIVIDE "divide" binary (Division) { floats => |a, b| a / b; complexes => divide_complex; }
    FLOOR_DIVIDE "floor_divide" binary {
        integers => |a, b| divmod_integers(a, b).0;
        floats => |a, b| divmod_floats(a, b).0;
    }
    REMAINDER "remainder" binary {
        integers => |a, b| divmod_integers(a, b).1;
        floats => |a, b| divmod_floats(a, b).1;
    }
    FMOD "fmod" binary { integers floats => |a, b| a % b; }
    POWER "power" binary (Power) { integers => power_of_integer; floats complexes => |a, b| a.powf(b); }
    FLOAT_POWER "float_power" binary (Double) { floats complexes => |a, b| a.powf(b); }
    NEGATIVE "negative" unary (NoBools("write `~`")) { integers floats complexes => |x| -x; }
    POSITIVE "positive" unary (NoBools("use `astype(int)`")) { integers floats complexes => |x| x; }
    ABSOLUTE "absolute" unary { bools => |x| x; integers floats => |x| x.abs(); complexes => |z| z.norm(); }
    FABS "fabs" unary { floats => |x| x.abs(); }
    SIGN "sign" unary (NoBools("use `astype(int)`")) {
        integers => |x| x.signum();
        floats => |x| pick(x.eq(0.0), lit(0), x.signum());
        complexes => sign_of_complex;
    }
    COPYSIGN "copysign" binary { floats => |a, b| a.copysign(b); }
    HEAVISIDE "heaviside" binary {
        floats => |x, at_zero| pick(x.eq(0.0), at_zero, pick(x.lt(0.0), lit(0), x.signum()));
    }
    CONJUGATE "conjugate" unary { integers floats => |x| x; complexes => |z| z.conj(); }
    SQUARE "square" unary { integers floats complexes => |x| x * x; }
    RECIPROCAL "reciprocal" unary {
        integers floats => |x| lit::<T>(1) / x;
        complexes => |z| divide_complex(lit(1), z);
    }

    MAXIMUM "maximum" binary {
        bools => |a, b| a | b;
        integers => |a, b| a.max(b);
        floats => |a, b| pick(a.gt(b) | a.is_nan(), a, b);
    }
    MINIMUM "minimum" binary {
        bools => |a, b| a & b;
        integers => |a, b| a.min(b);
        floats => |a, b| pick(a.lt(b) | a.is_nan(), a, b);
    }
    FMAX "fmax" binary { bools => |a, b| a | b; integers floats => |a, b| a.max(b); }
    FMIN "fmin" binary { bools => |a, b| a & b; integers floats => |a, b| a.min(b); }

    EQUAL "equal" binary (Compares(Equal)) { bools integers floats complexes => |a, b| a.eq(b); }
    NOT_EQUAL "not_equal" binary (Compares(NotEqual)) { bools integers floats complexes => |a, b| a.ne(b); }
    LESS "less" binary (Compares(Less)) { integers floats => |a, b| a.lt(b); }
    LESS_EQUAL "less_equal" binary (Compares(LessEqual)) { integers floats => |a, b| a.le(b); }
    GREATER "greater" binary (Compares(Greater)) { integers floats => |a, b| a.gt(b); }
    GREATER_EQUAL "greater_equal" binary (Compares(GreaterEqual)) { integers floats => |a, b| a.ge(b); }
    ISNAN "isnan" unary { floats complexes => |x| x.is_nan(); }
    ISINF "isinf" unary {
        floats => |x| x.is_infinite();
        complexes => |z| z.re().is_infinite() | z.im().is_infinite();
    }
    ISFINITE "isfinite" unary { floats complexes => |x| x.is_finite(); }
    SIGNBIT "signbit" unary { floats => |x| x.is_sign_negative(); }

    LOGICAL_AND "logical_and" binary (Logical) { bools => |a, b| a & b; }
    LOGICAL_OR "logical_or" binary (Logical) { bools => |a, b| a | b; }
    LOGICAL_XOR "logical_xor" binary (Logical) { bools => |a, b| a ^ b; }
    LOGICAL_NOT "logical_not" unary (Logical) { bools => |x| !x; }
    BITWISE_AND "bitwise_and" binary { bools integers => |a, b| a & b; }
    BITWISE_OR "bitwise_or" binary { bools integers => |a, b| a | b; }
    BITWISE_XOR "bitwise_xor" binary { bools integers => |a, b| a ^ b; }
    INVERT "invert" unary { bools integers => |x| !x; }
    LEFT_SHIFT "left_shift" binary { integers => shift_left; }
    RIGHT_SHIFT "right_shift" binary { integers => shift_right; }
    BITWISE_COUNT "bitwise_count" unary { integers => |x| x.abs().count_ones().cast::<u8>(); }

    FLOOR "floor" unary { bools integers => |x| x; floats => |x| x.floor(); }
    CEIL "ceil" unary { bools integers => |x| x; floats => |x| x.ceil(); }
    TRUNC "trunc" unary { bools integers => |x| x; floats => |x| x.trunc(); }
    RINT "rint" unary {
        floats => |x| x.round_ties_even();
        complexes => |z| each_part(z, |part| part.round_ties_even());
    }

    SQRT "sqrt" unary { floats complexes => |x| x.sqrt(); }
    CBRT "cbrt" unary { floats => |x| x.cbrt(); }
    HYPOT "hypot" binary { floats => |a, b| a.hypot(b); }
    EXP "exp" unary { floats complexes => |x| x.exp(); }
    EXP2 "exp2" unary { floats => |x| x.exp2(); complexes => |z| z.scale(lit(LN_2)).exp(); }
    EXPM1 "expm1" unary { floats => |x| x.exp_m1(); }
    LOG "log" unary { floats complexes => |x| x.ln(); }
    LOG2 "log2" unary { floats => |x| x.log2(); complexes => |z| z.ln().scale(lit(1.0 / LN_2)); }
    LOG10 "log10" unary { floats => |x| x.log10(); complexes => |z| z.ln().scale(lit(1.0 / LN_10)); }
    LOG1P "log1p" unary { floats => |x| x.ln_1p(); }
    LOGADDEXP "logaddexp" binary {
        // Two equal infinities have no difference.
        floats => |a, b| a.max(b) + pick(a.eq(b), lit(LN_2), (-(a - b).abs()).exp().ln_1p());
    }

    SIN "sin" unary { floats complexes => |x| x.sin(); }
    COS "cos" unary { floats complexes => |x| x.cos(); }
    TAN "tan" unary { floats complexes => |x| x.tan(); }
    SINH "sinh" unary { floats complexes => |x| x.sinh(); }
    COSH "cosh" unary { floats complexes => |x| x.cosh(); }
    TANH "tanh" unary { floats complexes => |x| x.tanh(); }
    ARCSIN "arcsin" unary { floats => |x| x.asin(); }
    ARCCOS "arccos" unary { floats => |x| x.acos(); }
    ARCTAN "arctan" unary { floats => |x| x.atan(); }
    ARCTAN2 "arctan2" binary { floats => |y, x| y.atan2(x); }
    ARCSINH "arcsinh" unary { floats => |x| or_logarithm(x.abs(), x.asinh()).copysign(x); }
    ARCCOSH "arccosh" unary { floats => |x| or_logarithm(x, x.acosh()); }
    ARCTANH "arctanh" unary { floats => |x| x.atanh(); }
    DEGREES "degrees" unary { floats => |x| x.to_degrees(); }
    RADIANS "radians" unary { floats => |x| x.to_radians(); }
}
