//! Writing `.npy` files byte by byte, and running the command in a folder of its own.

use ndstream::bytemuck::{self, Pod};
use ndstream::ndarray::{ArrayD, ArrayRef, Dimension};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};
use tempfile::TempDir;

pub trait Scalar: Pod {
    const CODE: &str;

    fn random() -> Self;
    fn of(value: u8) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! scalar {
    ($type:ident, $code:literal, $random:expr, $plus:ident, $times:ident) => {
        impl Scalar for $type {
            const CODE: &str = $code;

            fn random() -> Self {
                $random
            }
            fn of(value: u8) -> Self {
                value.into()
            }
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }
        }
    };
}

use std::ops::{Add, Mul};
scalar!(f32, "f4", fastrand::f32() - 0.5, add, mul);
scalar!(f64, "f8", fastrand::f64() - 0.5, add, mul);
scalar!(i32, "i4", fastrand::i32(..), wrapping_add, wrapping_mul);
scalar!(i64, "i8", fastrand::i64(..), wrapping_add, wrapping_mul);
scalar!(i16, "i2", fastrand::i16(..), wrapping_add, wrapping_mul);
scalar!(u32, "u4", fastrand::u32(..), wrapping_add, wrapping_mul);
scalar!(u8, "u1", fastrand::u8(..), wrapping_add, wrapping_mul);

pub fn random<T: Scalar>(shape: &[usize]) -> ArrayD<T> {
    ArrayD::from_shape_simple_fn(shape, T::random)
}

/// How a file stores its array.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub fortran: bool,
    pub big_endian: bool,
    pub version: u8,
    pub python2: bool,
    /// The data begins this far past a multiple of 64 bytes.
    pub shift: usize,
}

pub const USUAL: Format = Format {
    fortran: false,
    big_endian: cfg!(target_endian = "big"),
    version: 1,
    python2: false,
    shift: 0,
};

impl Format {
    pub fn header(self, descr: &str, shape: &[usize]) -> Vec<u8> {
        let suffix = if self.python2 { "L" } else { "" };
        let lengths: Vec<_> = shape.iter().map(|len| format!("{len}{suffix}")).collect();
        let shape = lengths.join(", ") + if shape.len() == 1 { "," } else { "" };
        let order = if self.fortran { "True" } else { "False" };
        let mut text =
            format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': ({shape}), }}");
        let length_size = if self.version == 1 { 2 } else { 4 };
        while (8 + length_size + text.len() + 1) % 64 != self.shift {
            text.push(' ');
        }
        text.push('\n');
        let length = &text.len().to_le_bytes()[..length_size];
        [&b"\x93NUMPY"[..], &[self.version, 0], length, text.as_bytes()].concat()
    }

    pub fn encode<T: Scalar, D: Dimension>(self, array: &ArrayRef<T, D>) -> Vec<u8> {
        let mark = match (size_of::<T>(), self.big_endian) {
            (1, _) => '|',
            (_, true) => '>',
            (_, false) => '<',
        };
        let mut bytes = self.header(&format!("'{mark}{}'", T::CODE), array.shape());
        for element in if self.fortran { array.t() } else { array.view() } {
            let start = bytes.len();
            bytes.extend_from_slice(bytemuck::bytes_of(element));
            if self.big_endian != USUAL.big_endian {
                bytes[start..].reverse();
            }
        }
        bytes
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn save<T: Scalar, D: Dimension>(&self, name: &str, array: &ArrayRef<T, D>) {
        self.write(name, USUAL.encode(array));
    }

    #[track_caller]
    pub fn assert_holds<T: Scalar, D: Dimension>(&self, name: &str, array: &ArrayRef<T, D>) {
        assert!(self.read(name) == USUAL.encode(array), "{name} does not hold the expected array");
    }

    /// The names in it, with the contents of those that are files.
    pub fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut contents: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).ok())).collect();
        contents.sort();
        contents
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(program());
        command.current_dir(self.0.path()).args(line.split_whitespace());
        command
    }

    /// Runs a line that must succeed, and returns what it printed to stdout.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}: {}", output.status, stderr(&output));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Runs a line that must fail, say all of `phrases`, and change nothing.
    #[track_caller]
    pub fn refuses(&self, line: &str, phrases: &[&str]) {
        self.refuses_command(&mut self.command(line), phrases);
    }

    #[track_caller]
    pub fn refuses_command(&self, command: &mut Command, phrases: &[&str]) {
        let before = self.contents();
        let output = command.output().unwrap();
        let said = stderr(&output);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{command:?}: {}: {said}",
            output.status
        );
        for phrase in phrases {
            assert!(said.contains(phrase), "{command:?}: no {phrase:?} in: {said}");
        }
        assert!(self.contents() == before, "{command:?} changed the folder");
    }
}

pub fn program() -> PathBuf {
    let path = env::var_os("NDSTREAM_BIN").unwrap_or(env!("CARGO_BIN_EXE_ndstream").into());
    fs::canonicalize(path).expect("the command is built, or NDSTREAM_BIN names it")
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
