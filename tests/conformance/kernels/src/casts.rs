//! Every `as` cast, and the checked conversions.
#![allow(clippy::unnecessary_cast, clippy::useless_conversion)]
#![allow(clippy::unnecessary_fallible_conversions)]

/// Lists each number type's cast to each, then the cases that follow the list.
macro_rules! every_pair {
    ($($from:ident)*; $($more:tt)*) => {
        group! {
            fn numbers: casts_numbers, CASTS_NUMBERS;
            $(
                |a: $from| a as i8;
                |a: $from| a as i16;
                |a: $from| a as i32;
                |a: $from| a as i64;
                |a: $from| a as i128;
                |a: $from| a as isize;
                |a: $from| a as u8;
                |a: $from| a as u16;
                |a: $from| a as u32;
                |a: $from| a as u64;
                |a: $from| a as u128;
                |a: $from| a as usize;
                |a: $from| a as f32;
                |a: $from| a as f64;
            )*
            $($more)*
        }
    };
}

every_pair! {
    i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize f32 f64;

    // A compiler may wrongly shorten a chain of casts.
    |a: i32| a as f32 as i32;
    |a: u64| a as f64 as f32;
    |a: f64| a as f32 as f64;
    |a: f32| a as i32 as f32;
    |a: f64| a as u8 as f64;
    |a: i64| a as i8 as u16 as i64;
    |a: u32, b: u32| ((a as u64 * b as u64) >> 32) as u32;
    |a: i32, b: i32| ((a as i64 * b as i64) >> 32) as i32;
    |a: u64, b: u64| a as u128 * b as u128;
    |a: i64, b: i64| a as i128 * b as i128;
    |a: i16, b: u16| a as i32 * b as i32;
    |a: f32, b: f32| (a as f64 / b as f64) as f32;
}

#[derive(Clone, Copy)]
enum Level {
    Low = -3,
    Middle = 40,
    High = 70_000,
}

fn level(number: u8) -> Level {
    [Level::Low, Level::Middle, Level::High][usize::from(number) % 3]
}

fn character(bits: u32) -> char {
    char::from_u32(bits % 0x11_0000).unwrap_or('é')
}

macro_rules! to_each_integer {
    ($($to:ident)*; $($more:tt)*) => {
        group! {
            fn others: casts_others, CASTS_OTHERS;
            $(
                |a: u8| (a > 100) as $to;
                |a: u32| character(a) as $to;
                |a: u8| level(a) as $to;
                |a: usize| a as *const u16 as $to;
                |a: $to| a as *const u16 as usize;
                |a: i64| $to::try_from(a).ok();
                |a: u128| $to::try_from(a).ok();
            )*
            $($more)*
        }
    };
}

to_each_integer! {
    i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize;

    |a: u8| a as char;
    |a: u32| char::from_u32(a);
    |a: u64| { let pair = [a, !a]; (&pair[1] as *const u64 as usize) - (pair.as_ptr() as usize) };
    |a: u8| { let x = [a; 9]; &x[usize::from(a % 9)..] as *const [u8] as *const u8 == &x[2] };
    |a: u8| [level, |_| Level::Low][usize::from(a % 2)] as fn(u8) -> Level as usize != 0;
}

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    vec![numbers(), others()]
}
