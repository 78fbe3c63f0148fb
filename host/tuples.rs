//! Rust has no variadic generics, so traits are implemented for each length of tuple.

/// Calls `$implement!` for each length from 1, with two type names and a position for each field.
macro_rules! for_each_tuple {
    ($implement:ident, up to 8) => {
        $crate::tuples::for_each_tuple!(@ $implement []
            A0 P0 0 A1 P1 1 A2 P2 2 A3 P3 3 A4 P4 4 A5 P5 5 A6 P6 6 A7 P7 7);
    };
    ($implement:ident, up to 12) => {
        $crate::tuples::for_each_tuple!(@ $implement []
            A0 P0 0 A1 P1 1 A2 P2 2 A3 P3 3 A4 P4 4 A5 P5 5 A6 P6 6 A7 P7 7
            A8 P8 8 A9 P9 9 A10 P10 10 A11 P11 11);
    };
    ($implement:ident, up to 16) => {
        $crate::tuples::for_each_tuple!(@ $implement []
            A0 P0 0 A1 P1 1 A2 P2 2 A3 P3 3 A4 P4 4 A5 P5 5 A6 P6 6 A7 P7 7
            A8 P8 8 A9 P9 9 A10 P10 10 A11 P11 11 A12 P12 12 A13 P13 13 A14 P14 14 A15 P15 15);
    };
    (@ $implement:ident [$($done:tt)*]) => {};
    (@ $implement:ident [$($done:tt)*] $value:ident $parameter:ident $position:tt $($rest:tt)*) => {
        $implement!($($done)* $value $parameter $position);
        $crate::tuples::for_each_tuple!(@ $implement [$($done)* $value $parameter $position] $($rest)*);
    };
}

pub(crate) use for_each_tuple;
