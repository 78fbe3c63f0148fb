//! Larger parts of `core` and `alloc`: iterators, sorting, text and the heap.

use super::data::{hash, opaque, words};
use alloc::{boxed::Box, vec::Vec};
use core::fmt::{self, Write};

/// Formatted text, as far as it fits.
struct Text([u8; 64], usize);

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let room = self.0.get_mut(self.1..self.1 + text.len()).ok_or(fmt::Error)?;
        room.copy_from_slice(text.as_bytes());
        self.1 += text.len();
        Ok(())
    }
}

impl Text {
    fn of(arguments: fmt::Arguments<'_>) -> Self {
        let mut text = Self([0; 64], 0);
        text.write_fmt(arguments).expect("the cases write short texts");
        text
    }

    fn as_str(&self) -> &str {
        core::str::from_utf8(&self.0[..self.1]).expect("only whole strings were written")
    }
}

#[repr(align(256))]
struct Aligned(u64);

group! {
    fn group: language_library, LANGUAGE_LIBRARY;

    |a: u64, b: u64| hash(words(a, b).iter().filter(|&&x| x % 3 != 0).map(|x| x / 2).rev());
    |a: u64, b: u64| hash(words(a, 1).iter().zip(words(b, 3)).skip(2).map(|(x, y)| x ^ y));
    |a: u64, k: u8| hash(words(a, 1).chunks(usize::from(k % 7) + 1).map(|c| c.iter().sum::<u32>()));
    |a: u64| words(a, 1).windows(3).position(|w| w[0] < w[1] && w[1] < w[2]);
    |a: u64| words(a, 1).into_iter().enumerate().max_by_key(|&(_, x)| x % 5).map(|(k, _)| k);
    |a: u64, k: u8| hash(words(a, 1).into_iter().cycle().take(k.into()).chain(0..3).step_by(4));
    |a: u64| hash(words(a, 1).into_iter().flat_map(u32::to_be_bytes).take_while(|&x| x < 250));
    |a: u64| hash(words(a, 1).into_iter().scan(0, |sum, x| { *sum += x; Some(*sum) }));
    |a: u64| words(a, 1).into_iter().try_fold(1_u128, |product, x| product.checked_mul((x % 4000).into()));
    |a: u64| words(a, 1).into_iter().map(|x| x as f32 * 0.1).sum::<f32>();
    |a: u64, k: u8| { let mut x = words(a, 1); x[..usize::from(k % 13)].sort_unstable(); hash(x) };
    |a: u64, b: u32| { let mut x = words(a, 1); x.sort_unstable(); x.partition_point(|&x| x < b >> 8) };

    |a: i128| hash(Text::of(format_args!("{}", a)).as_str().bytes());
    |a: u64, b: i8| hash(Text::of(format_args!("{:#018x} {:>+6} {:?}", a, b, Some(b))).as_str().bytes());
    |a: u128| Text::of(format_args!("{}", a)).as_str().parse::<u64>().ok();
    |x: f32| hash(Text::of(format_args!("{:.5e}", x)).as_str().bytes());
    |a: u32, b: i8| Text::of(format_args!("{}.5e{}", a, b)).as_str().parse::<f64>().unwrap();
    |a: u128| core::str::from_utf8(&a.to_le_bytes()).map_or_else(|e| e.valid_up_to(), |s| s.chars().count());
    |a: u16| char::from_u32(u32::from(a) % 0x180).map(|c| hash(c.to_uppercase()));

    |a: u64, k: u8| {
        let mut values: Vec<u32> = words(a, 1).into_iter().filter(|x| x % 4 != 0).collect();
        values.extend(0..u32::from(k % 20));
        hash(values)
    };
    |a: u64, k: u8| {
        let step: Box<dyn Fn(u64) -> u64> =
            if k % 2 == 0 { Box::new(move |x| x ^ a) } else { Box::new(|x| x / 3) };
        opaque(&step)(k.into())
    };
    |a: u64| { let x = Box::new(Aligned(a)); (opaque(&*x) as *const Aligned as usize % 256, x.0) };
}
