//! What panics on the host must trap on a GPU, and not go on with some value.
//!
//! A trap costs a process. So the suite provokes one for each case of this group, and elsewhere
//! leaves out the operands that panic.

use core::cell::RefCell;

#[inline(never)]
fn checked(value: u32) -> u32 {
    assert!(value % 5 != 0, "{} is a multiple of five", value);
    value
}

group! {
    fn group: panics, PANICS;

    |a: u8, b: u8| a / b;
    |a: i32, b: i32| a % b;
    |a: u128, b: u128| a / b;
    |a: i64, b: i64| a / (b | 1);
    |a: u8| [1_u16, 2, 3, 4][usize::from(a)];
    |a: u8, b: u8| [7_u8; 100][usize::from(a)..usize::from(b)].len();
    |a: u32, b: u32| a.checked_sub(b).unwrap();
    |a: u32| [checked as fn(u32) -> u32, |a| a][a as usize % 2](a);
    |x: f32, y: f32| x.clamp(y, 1.0);
    |a: u8| {
        let cell = RefCell::new(a);
        let held = (a > 100).then(|| cell.borrow());
        *cell.borrow_mut() += 1;
        held.is_some()
    };
}

#[cfg(not(target_os = "cuda"))]
pub fn groups() -> Vec<crate::Group> {
    vec![group()]
}
