//! The CUDA C++ baselines, loaded into this process so that they can take turns with ndstream.

use crate::measure::Outcome;
use crate::workload::{ITER, Workload};
use libloading::Library;
use ndarray::ArrayRef1;
use ndstream::{DeviceArray, Element, PinnedArray};
use std::process::Command;
use std::time::Duration;

const SOURCE: &str = include_str!("../peers/baselines.cu");

/// What its buffers hold.
const MOST_ELEMENTS: usize = 1 << 28;
const MOST_IN_CHUNK: usize = 1 << 20;
const STREAMS: usize = 32;

/// A way to do a job on host arrays. Chunks are in elements.
#[derive(Clone, Copy, Debug)]
pub enum Way {
    /// One kernel on the pinned arrays, with so many threads on each multiprocessor.
    ZeroCopy {
        threads: usize,
    },
    Chunked {
        chunk: usize,
        streams: usize,
    },
    Staged {
        chunk: usize,
        threads: usize,
        zero_copy: bool,
    },
    OnCpu,
}

impl Way {
    /// How long OpenMP's threads may keep spinning after their work.
    pub fn spins_after(self) -> Duration {
        Duration::from_millis(if matches!(self, Self::Staged { .. } | Self::OnCpu) {
            20
        } else {
            0
        })
    }
}

type Whole = unsafe extern "C" fn(bool, *mut f32, *const f32, usize);
type InGrid = unsafe extern "C" fn(bool, *mut f32, *const f32, usize, usize);
type InChunks = unsafe extern "C" fn(bool, *mut f32, *const f32, usize, usize, usize);

/// Never unloaded, since OpenMP's threads stay inside it.
#[derive(Clone, Copy)]
pub struct Cpp(&'static Library);

impl Cpp {
    /// `None`, with a note, if there is no `nvcc`.
    pub fn build() -> Outcome<Option<Self>> {
        let folder = tempfile::tempdir()?;
        let (source, built) =
            (folder.path().join("baselines.cu"), folder.path().join("baselines.so"));
        std::fs::write(&source, SOURCE)?;
        let flags =
            "-O3 -std=c++17 -arch=native -shared -Xcompiler -fPIC,-fopenmp,-march=native -o";
        match Command::new("nvcc").args(flags.split(' ')).arg(&built).arg(&source).status() {
            Ok(status) if status.success() => {}
            Ok(_) => return Err("nvcc could not build the C++ baselines".into()),
            Err(error) => {
                println!("no C++ rows: nvcc did not start ({error})");
                return Ok(None);
            }
        }
        // SAFETY: the library is our own source, in which `set_up` has this signature.
        unsafe {
            let library: &'static Library = Box::leak(Box::new(Library::new(built)?));
            library.get::<unsafe extern "C" fn()>(b"set_up")?();
            Ok(Some(Self(library)))
        }
    }

    pub fn on_host(
        self,
        way: Way,
        workload: Workload,
        a: &mut ArrayRef1<f32>,
        b: &ArrayRef1<f32>,
    ) -> Outcome {
        let len = a.len();
        let fits = match way {
            Way::Chunked { chunk, streams } => len.is_multiple_of(chunk) && streams <= STREAMS,
            Way::Staged { chunk, threads, .. } => {
                len.is_multiple_of(chunk * 2 * threads)
                    && chunk <= MOST_IN_CHUNK
                    && 2 * threads <= STREAMS
            }
            _ => true,
        };
        let (Some(a), Some(b), true) = (
            a.as_slice_mut(),
            b.as_slice(),
            fits && len.is_multiple_of(64) && len == b.len() && len <= MOST_ELEMENTS,
        ) else {
            return Err(format!("{way:?} does not fit these arrays").into());
        };
        let (adding, a, b) = (workload == Workload::Add(ITER), a.as_mut_ptr(), b.as_ptr());
        // SAFETY: these are the functions' signatures. Each touches `len` elements, and waits.
        unsafe {
            match way {
                Way::ZeroCopy { threads } => {
                    self.0.get::<InGrid>(b"zero_copy")?(adding, a, b, len, threads)
                }
                Way::Chunked { chunk, streams } => {
                    self.0.get::<InChunks>(b"chunked")?(adding, a, b, len, chunk, streams)
                }
                Way::Staged { chunk, threads, zero_copy } => {
                    let name: &[u8] = if zero_copy { b"staged_zero_copy" } else { b"staged" };
                    self.0.get::<InChunks>(name)?(adding, a, b, len, chunk, threads)
                }
                Way::OnCpu => self
                    .0
                    .get::<unsafe extern "C" fn(*mut f32, *const f32, usize)>(b"add_on_cpu")?(
                    a, b, len,
                ),
            }
        }
        Ok(())
    }

    /// A kernel that only moves bytes up and down, with so many threads on each multiprocessor.
    pub fn cross(
        self,
        up: (&PinnedArray<u8>, &mut DeviceArray<u8>),
        down: (&DeviceArray<u8>, &mut PinnedArray<u8>),
        at_once: bool,
        threads: usize,
    ) -> Outcome {
        type Cross = unsafe extern "C" fn(*const u64, usize, usize, bool, usize);
        let ends =
            [up.0.as_ptr() as u64, up.1.as_raw()?, down.0.as_raw()?, down.1.as_mut_ptr() as u64];
        let (up, down) = (up.0.len().min(up.1.len()), down.0.len().min(down.1.len()));
        // SAFETY: that is its signature. It touches no more than so many bytes, and waits.
        unsafe { self.0.get::<Cross>(b"cross")?(ends.as_ptr(), up, down, at_once, threads) };
        Ok(())
    }

    /// The plain kernel for many additions, and CUB otherwise.
    pub fn on_device(
        self,
        workload: Workload,
        a: &mut DeviceArray<f32>,
        b: &DeviceArray<f32>,
    ) -> Outcome {
        let name: &[u8] = if workload == Workload::Add(ITER) { b"plain" } else { b"with_cub" };
        let (adding, len) = (workload != Workload::Process, a.len().min(b.len()));
        // SAFETY: as in `on_host`.
        unsafe { self.0.get::<Whole>(name)?(adding, a.as_raw()? as _, b.as_raw()? as _, len) };
        Ok(())
    }

    /// One of the cooperative examples' kernels, in a grid of `[x, y]` blocks.
    ///
    /// # Safety
    /// The arrays must be what that kernel reads and writes in such a grid.
    pub unsafe fn cooperative<T: Element, U: Element>(
        self,
        name: &str,
        [x, y]: [u32; 2],
        input: &DeviceArray<T>,
        output: &mut DeviceArray<U>,
    ) -> Outcome {
        type Run = unsafe extern "C" fn(u32, u32, u64, usize, u64);
        let (from, to) = (input.as_raw()?, output.as_raw()?);
        // SAFETY: all three have this signature, and wait. The caller vouches for the arrays.
        unsafe {
            self.0.get::<Run>(name.replace(' ', "_").as_bytes())?(x, y, from, input.len(), to)
        };
        Ok(())
    }

    pub fn price_options(
        self,
        inputs: [&DeviceArray<f32>; 3],
        [call, put]: [&mut DeviceArray<f32>; 2],
        rate: f32,
        volatility: f32,
    ) -> Outcome {
        type Price = unsafe extern "C" fn(*const u64, f32, f32, usize);
        let ([spot, strike, years], len) = (inputs, call.len().min(put.len()));
        let len = inputs.iter().map(|input| input.len()).fold(len, usize::min);
        let arrays =
            [spot.as_raw()?, strike.as_raw()?, years.as_raw()?, call.as_raw()?, put.as_raw()?];
        // SAFETY: as in `on_host`.
        unsafe { self.0.get::<Price>(b"price_options")?(arrays.as_ptr(), rate, volatility, len) };
        Ok(())
    }
}
