//! `ndstream add` and `ndstream process`.

use crate::arguments::{Add, Job, Process};
use crate::failure::{Failure, Result};
use crate::npy::{Dtype, Input, Output};
use crate::progress::Progress;
use crate::replacement::Replacement;
use crate::scalar::{Decimal, Scalar};
use crate::timeline_file::{TimelineFile, TimelinePath, recorded};
use ndstream::{Device, DeviceChoice, Pipeline};
use std::iter::zip;

/// Calls a generic function with the Rust type of a dtype.
macro_rules! for_dtype {
    ($dtype:expr, $function:ident $arguments:tt) => {
        match $dtype {
            Dtype::F32 => $function::<f32> $arguments,
            Dtype::F64 => $function::<f64> $arguments,
            Dtype::I32 => $function::<i32> $arguments,
            Dtype::I64 => $function::<i64> $arguments,
            Dtype::U8 => $function::<u8> $arguments,
        }
    };
}

pub fn add(arguments: &Add) -> Result<()> {
    let (a, b) = (Input::open(&arguments.a)?, Input::open(&arguments.b)?);
    check_addable(&a, &b)?;
    for_dtype!(a.header.dtype, add_as(&a, &b, arguments))
}

fn add_as<T: Scalar>(a: &Input, b: &Input, arguments: &Add) -> Result<()> {
    let Add { iter, job, .. } = arguments;
    let file = Replacement::begin(&job.output)?;
    let mut run = Run::prepare(job, T::DTYPE)?;
    let addend = b.map_or_convert(&file, &run.progress)?;
    let mut sum = Output::copy_of(file, a, &run.progress)?;
    run.progress.begin("computing", a.header.bytes());
    run.pipeline.add(sum.view_mut::<T>(), addend.view::<T>(), *iter)?;
    run.finish(sum, &format!("add {} {}, iter {iter}", a.path.display(), b.path.display()))
}

/// The pipeline would check the shapes too, but only after A has been copied.
fn check_addable(a: &Input, b: &Input) -> Result<()> {
    let a_name = a.path.display();
    let of_a = &a.header;
    let of_b = &b.header;
    if of_a.dtype != of_b.dtype {
        let problem = format!(
            "it holds {}, and {a_name} holds {}; give them one dtype with NumPy's astype",
            of_b.dtype, of_a.dtype
        );
        return Err(Failure::file(&b.path, problem));
    }
    if !broadcasts(&of_b.shape, &of_a.shape) {
        let cure = if broadcasts(&of_a.shape, &of_b.shape) {
            "name the larger array first"
        } else {
            "counting from the last axis, each length must be the same or 1"
        };
        let problem = format!(
            "its shape {} does not broadcast to {}, the shape of {a_name}; {cure}",
            of_b.shape_text(),
            of_a.shape_text()
        );
        return Err(Failure::file(&b.path, problem));
    }
    Ok(())
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && zip(from.iter().rev(), to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

pub fn process(arguments: &Process) -> Result<()> {
    let input = Input::open(&arguments.input)?;
    for_dtype!(input.header.dtype, process_as(&input, arguments))
}

fn process_as<T: Scalar>(input: &Input, arguments: &Process) -> Result<()> {
    let Process { scale, offset, job, .. } = arguments;
    let title = format!("process {}, scale {scale}, offset {offset}", input.path.display());
    let scale: T = typed("--scale", scale, input)?;
    let offset: T = typed("--offset", offset, input)?;

    let file = Replacement::begin(&job.output)?;
    let mut run = Run::prepare(job, T::DTYPE)?;
    let result = if let Some(x) = input.map()? {
        let mut y = Output::zeros(file, &input.header)?;
        run.progress.begin("computing", input.header.bytes());
        run.pipeline.process_into(x.view(), y.view_mut(), scale, offset)?;
        y
    } else {
        // The input needs converting, and the output has room for that.
        let mut y = Output::copy_of(file, input, &run.progress)?;
        run.progress.begin("computing", input.header.bytes());
        run.pipeline.process_in_place(y.view_mut(), scale, offset)?;
        y
    };
    run.finish(result, &title)
}

fn typed<T: Scalar>(option: &str, number: &Decimal, input: &Input) -> Result<T> {
    T::from_decimal(number).map_err(|cure| {
        let dtype = T::DTYPE;
        let file = input.path.display();
        Failure::Other(format!(
            "{option} {number} does not fit {dtype}, the dtype of {file}; {cure}"
        ))
    })
}

/// What surrounds a job.
struct Run {
    pipeline: Pipeline,
    timeline_file: Option<TimelineFile>,
    progress: Progress,
}

impl Run {
    fn prepare(job: &Job, dtype: Dtype) -> Result<Self> {
        let timeline_file = job.common.timeline.as_ref().map(TimelinePath::open).transpose()?;

        let choice = job.common.device_choice()?;
        let device = Device::open(choice)?;
        if choice == DeviceChoice::Auto {
            crate::tell(format_args!("using {device}: {}", device.why()));
        }

        let progress = Progress::new();
        let mut builder = Pipeline::builder(&device)
            .record(timeline_file.is_some())
            .on_progress(progress.follower(dtype.size()));
        if let Some(streams) = job.streams {
            builder = builder.streams(streams);
        }
        if let Some(bytes) = job.chunk_size {
            builder = builder.chunk_size(bytes);
        }
        if let Some(bytes) = job.budget {
            builder = builder.budget(bytes);
        }
        Ok(Self { pipeline: builder.build()?, timeline_file, progress })
    }

    fn finish(self, output: Output, title: &str) -> Result<()> {
        self.progress.wait("saving");
        if let Some(file) = self.timeline_file {
            file.save(recorded(&self.pipeline)?, title)?;
        }
        // This is last, so that no failure can follow a change to the output.
        output.commit()
    }
}
