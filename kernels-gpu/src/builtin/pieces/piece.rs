//! Turns a row of the table into a function for the GPU, and a loop for the CPU.

#[cfg(not(target_os = "cuda"))]
use super::types::Type;

/// The most operands that any piece takes.
#[cfg(not(target_os = "cuda"))]
pub const MAX_OPERANDS: usize = 5;

/// One operation on one type.
#[cfg(not(target_os = "cuda"))]
#[derive(Debug)]
pub struct Piece {
    /// The name of the piece's function in the PTX, such as `hypot_f32`.
    pub name: &'static str,
    /// The type that stands for `T` in the piece's row of the table.
    pub dtype: Type,
    /// The types of the operands.
    pub operands: &'static [Type],
    /// The type of the result.
    pub result: Type,
    /// Computes the given number of results, from an array for each operand. The array of the results
    /// must overlap no operand.
    pub on_cpu: unsafe fn(usize, &[*const u8; MAX_OPERANDS], *mut u8),
}

/// A row's pieces, by family of types.
#[cfg(not(target_os = "cuda"))]
pub type Operation = &'static [&'static [Piece]];

/// Puts a function in the PTX as `piece_NAME`, with its arguments and result in registers.
#[cfg(any(target_os = "cuda", clippy))]
macro_rules! export {
    ($name:expr, ($($operand:ident: $type:ty),*) $(-> $result:ty)?, $body:expr) => {
        const _: () = {
            #[allow(unused_imports)]
            use super::types::InRegisters;

            #[allow(dead_code, improper_ctypes_definitions)]
            #[cfg_attr(target_os = "cuda", export_name = concat!("piece_", $name), nvvm_internal(used))]
            pub unsafe extern "C" fn piece(
                $($operand: <$type as InRegisters>::Registers),*
            ) $(-> <$result as InRegisters>::Registers)? {
                $(let $operand = <$type as InRegisters>::from_registers($operand);)*
                $(<$result as InRegisters>::into_registers)?($body)
            }
        };
    };
}

/// Makes the piece of one row for one type.
macro_rules! piece {
    ($name:ident, $suffix:ident = $dtype:ty, ($($operand:ident: $type:ty),*) -> $result:ty, $body:expr) => {{
        type T = $dtype;

        #[inline(always)]
        unsafe fn compute($($operand: $type),*) -> $result {
            $body
        }

        #[cfg(target_os = "cuda")]
        export!(
            concat!(stringify!($name), "_", stringify!($suffix)),
            ($($operand: $type),*) -> $result,
            // SAFETY: whoever joins the piece gives it the operands that its row asks for.
            unsafe { compute($($operand),*) }
        );

        #[cfg(not(target_os = "cuda"))]
        Piece {
            name: concat!(stringify!($name), "_", stringify!($suffix)),
            dtype: <T as Typed>::TYPE,
            operands: &[$(<$type as Typed>::TYPE),*],
            result: <$result as Typed>::TYPE,
            on_cpu: |len, operands, result| {
                let [$($operand,)* ..] = *operands;
                crate::loops::with_widest_simd(
                    #[inline(always)]
                    move || {
                        for k in 0..len {
                            // SAFETY: the caller gives `len` of each operand that the row asks for.
                            unsafe {
                                *result.cast::<$result>().add(k) =
                                    compute($(*$operand.cast::<$type>().add(k)),*);
                            }
                        }
                    },
                )
            },
        }
    }};
}

/// Makes the pieces of one row for a family of types.
macro_rules! family {
    (bools, $row:tt) => { family!(@each $row, bool = bool) };
    (signed, $row:tt) => { family!(@each $row, i8 = i8, i16 = i16, i32 = i32, i64 = i64) };
    (unsigned, $row:tt) => { family!(@each $row, u8 = u8, u16 = u16, u32 = u32, u64 = u64) };
    (halves, $row:tt) => { family!(@each $row, f16 = f16, bf16 = bf16) };
    (floats, $row:tt) => { family!(@each $row, f32 = f32, f64 = f64) };
    (complexes, $row:tt) => { family!(@each $row, c32 = Complex<f32>, c64 = Complex<f64>) };
    (c64, $row:tt) => { family!(@each $row, c64 = Complex<f64>) };
    (states, $row:tt) => {
        family!(@each $row, ranked = Ranked, moments = Moments, scaled = Scaled, scaledcomplex = ScaledComplex, shortlist = Shortlist)
    };
    ($single:ident, $row:tt) => { family!(@each $row, $single = $single) };
    (@each $row:tt, $($suffix:ident = $dtype:ty),*) => { &[$(family!(@one $row, $suffix = $dtype)),*] };
    (@one [$name:ident $operands:tt $result:ty, $body:expr], $suffix:ident = $dtype:ty) => {
        piece!($name, $suffix = $dtype, $operands -> $result, $body)
    };
}

/// Gives each row a function of its name, which returns its [`Operation`].
macro_rules! operations {
    ($($class:ident {$(
        $(#[$doc:meta])*
        $name:ident $operands:tt -> $result:ty { $($($family:ident)+ => $body:expr;)+ }
    )*})*) => {$($(
        #[cfg(target_os = "cuda")]
        const _: &[&[()]] = &[$($(family!($family, [$name $operands $result, $body]),)+)+];

        $(#[$doc])*
        #[cfg(not(target_os = "cuda"))]
        pub fn $name() -> Operation {
            static PIECES: Operation = &[$($(family!($family, [$name $operands $result, $body]),)+)+];
            PIECES
        }
    )*)*};
}
