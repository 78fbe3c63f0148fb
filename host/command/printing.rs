//! Small arrays as text, with every digit that tells a number from its neighbours.

use ndstream::Complex;
use ndstream::half::{bf16, f16};
use ndstream::ndarray::ArrayD;

/// The most elements that are printed. Past this, NumPy too stops showing them all.
pub const MAX_PRINTED: usize = 1000;

/// Nested lists, with the columns lined up.
pub fn text<T: Printed>(array: &ArrayD<T>) -> String {
    layout(&array.map(T::text))
}

fn layout(texts: &ArrayD<String>) -> String {
    if texts.is_empty() {
        return "[]".into();
    }
    let widest = texts.iter().map(String::len).max().filter(|_| texts.ndim() > 1);
    // Without the `#`, ndarray would leave out the middle of a long axis.
    format!("{texts:>#width$}", width = widest.unwrap_or(0))
}

/// An element, spelled so that an expression could read it back.
pub trait Printed {
    fn text(&self) -> String;
}

macro_rules! printed {
    ($($($type:ty),* => |$x:ident| $text:expr;)*) => {$($(
        impl Printed for $type {
            fn text(&self) -> String {
                let $x = *self;
                $text
            }
        }
    )*)*};
}

printed! {
    bool => |truth| if truth { "True" } else { "False" }.into();
    i8, i16, i32, i64, u8, u16, u32, u64 => |int| int.to_string();
    f32, f64 => |float| format!("{float:?}").to_lowercase();
    f16, bf16 => |half| {
        // As an `f32`, the half nearest to 0.1 would be 0.099975586.
        let mut rounded = (0..5).filter_map(|digits| format!("{:.digits$e}", half.to_f32()).parse().ok());
        rounded.find(|&short| Self::from_f32(short) == half).unwrap_or(f32::NAN).text()
    };
    Complex<f32>, Complex<f64> => |z| {
        let imaginary = z.im.text();
        format!("{}{}{imaginary}j", z.re.text(), if imaginary.starts_with('-') { "" } else { "+" })
    };
}
