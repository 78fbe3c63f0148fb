//! `ndstream add` and `ndstream process`.

use crate::arguments::{AddArguments, JobOptions, OutputOptions, ProcessArguments};
use crate::decimal::Decimal;
use crate::failure::{CommandError, Result};
use crate::setup::{InputFile, JobContext, open_input};
use ndstream::half::{bf16, f16};
use ndstream::ndarray::IxDyn;
use ndstream::traits::Numeric;
use ndstream::{
    Complex, Device, Dtype, DtypeKind, DynLazy, Engine, Expr, FileView, NewDynFile, NewFile,
    PlainNumber, format_shape,
};
use std::iter::zip;

/// One pass over the arrays does up to this many additions of floats, one after another.
const ADDITIONS_IN_A_PASS: u32 = 256;

pub fn add(&AddArguments { ref a, ref b, iter, ref job }: &AddArguments) -> Result<()> {
    let options: &JobOptions = &job.options;
    let (a, b): (InputFile, InputFile) = (open_input(&[a], options)?, open_input(&[b], options)?);
    check_addable(&a, &b)?;
    let title: String = format!("add {} {}, iter {iter}", a.name.display(), b.name.display());
    let (context, dtype): (JobContext, Dtype) = (prepare(job, &[&a, &b])?, a.array.dtype());
    if dtype.kind() >= DtypeKind::Float && iter > ADDITIONS_IN_A_PASS {
        let addition: LongAddition<'_> = LongAddition { context, a: &a, b: &b, iter, job, title };
        // The built-in kernel has a loop, and so needs only one pass.
        return match dtype {
            Dtype::F32 => addition.run::<f32>(|engine, sum, b, iter| engine.add(sum, b, iter)),
            Dtype::F64 => addition.run::<f64>(|engine, sum, b, iter| engine.add(sum, b, iter)),
            Dtype::F16 => addition.run::<f16>(add_in_passes),
            Dtype::Bf16 => addition.run::<bf16>(add_in_passes),
            Dtype::C64 => addition.run::<Complex<f32>>(add_in_passes),
            _ => addition.run::<Complex<f64>>(add_in_passes),
        };
    }
    let engine: &Engine = &context.engine;
    let (first, addend): (DynLazy<'_>, DynLazy<'_>) = (a.array.lazy(engine), b.array.lazy(engine));
    let sum: DynLazy<'_> = match dtype.kind() {
        // Integers wrap, and bools are "or"-ed, so one product is exact.
        DtypeKind::Bool | DtypeKind::Integer => {
            first + addend * DynLazy::scalar(engine, iter, Dtype::U32).astype(dtype)
        }
        _ => (0..iter).fold(first, |sum: DynLazy<'_>, _| sum + &addend),
    };
    save(context, &sum, &a, job, &title)
}

/// More additions than one pass does. They change the output file in place, which takes typed code.
struct LongAddition<'a> {
    context: JobContext,
    a: &'a InputFile,
    b: &'a InputFile,
    iter: u32,
    job: &'a OutputOptions,
    title: String,
}

/// A way to add one file to another so many times.
type AddInPlace<T> =
    fn(&Engine, &mut NewFile<T, IxDyn>, &FileView<T, IxDyn>, u32) -> ndstream::Result<()>;

impl LongAddition<'_> {
    fn run<T: Numeric>(self, add_in_place: AddInPlace<T>) -> Result<()> {
        let Self { mut context, a, b, iter, job, title } = self;
        let mut sum: NewFile<T, IxDyn> = create_like(a, &context, job)?.into_typed()?;
        context.progress.begin("copying");
        context.engine.lazy(a.array.view::<T, IxDyn>()?).eval_into(&mut sum)?;
        context.progress.begin("adding");
        add_in_place(&context.engine, &mut sum, &b.array.view()?, iter)?;
        context.save_timeline(&title)?;
        Ok(sum.commit()?)
    }
}

fn add_in_passes<T: Numeric>(
    engine: &Engine,
    sum: &mut NewFile<T, IxDyn>,
    b: &FileView<T, IxDyn>,
    iter: u32,
) -> ndstream::Result<()> {
    (0..iter).step_by(ADDITIONS_IN_A_PASS as usize).try_for_each(|done: u32| {
        engine.map_in_place((&mut *sum, b), |a: Expr<T>, b: Expr<T>| {
            (0..ADDITIONS_IN_A_PASS.min(iter - done)).fold(a, |sum: Expr<T>, _| sum + b)
        })
    })
}

/// The engine would check the shapes too, but cannot name the files.
fn check_addable(a: &InputFile, b: &InputFile) -> Result<()> {
    let (a_name, a_array, b_array) = (a.name.display(), &a.array, &b.array);
    if a_array.dtype() != b_array.dtype() {
        let problem = format!(
            "it holds {}, and {a_name} holds {}; `ndstream eval` adds arrays of any dtypes",
            b_array.dtype(),
            a_array.dtype()
        );
        return Err(CommandError::file(&b.name, problem));
    }
    if !broadcasts(b_array.shape(), a_array.shape()) {
        let cure = if broadcasts(a_array.shape(), b_array.shape()) {
            "name the larger array first"
        } else {
            "counting from the last axis, each length must be the same or 1"
        };
        let problem = format!(
            "its shape {} does not broadcast to {}, the shape of {a_name}; {cure}",
            format_shape(b_array.shape()),
            format_shape(a_array.shape())
        );
        return Err(CommandError::file(&b.name, problem));
    }
    Ok(())
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && zip(from.iter().rev(), to.iter().rev()).all(|(&from, &to)| from == to || from == 1)
}

pub fn process(ProcessArguments { input, scale, offset, job }: &ProcessArguments) -> Result<()> {
    let input: InputFile = open_input(&[input], &job.options)?;
    let has_default: bool = scale.is_none() || offset.is_none();
    let (scale, offset): (Decimal, Decimal) =
        (scale.clone().unwrap_or(Decimal::from(2)), offset.clone().unwrap_or(Decimal::from(1)));
    let formula: String = format!("{} * {scale} + {offset}", input.name.display());
    let (scale, offset): (PlainNumber, PlainNumber) =
        (number_for(&input, "--scale", &scale)?, number_for(&input, "--offset", &offset)?);
    if has_default {
        crate::printing::tell(format_args!("computing {formula}"));
    }
    let context: JobContext = prepare(job, &[&input])?;
    let result: DynLazy<'_> = input.array.lazy(&context.engine) * scale + offset;
    save(context, &result, &input, job, &format!("process {formula}"))
}

/// An option's number, in the dtype of `input`.
fn number_for(input: &InputFile, option: &str, number: &Decimal) -> Result<PlainNumber> {
    let (dtype, file) = (input.array.dtype(), input.name.display());
    number.to_number(dtype).map_err(|cure: String| {
        CommandError::Other(format!(
            "{option} {number} does not fit {dtype}, the dtype of {file}; {cure}"
        ))
    })
}

fn prepare(job: &OutputOptions, inputs: &[&InputFile]) -> Result<JobContext> {
    // An evaluation would silently take larger chunks, and these commands are for trying such settings.
    let element: usize = inputs[0].array.dtype().size();
    if let Some(bytes) = job.options.chunk_size.filter(|&bytes: &usize| bytes < element) {
        let problem: String = format!(
            "{bytes} bytes cannot hold an element of {element}; give a larger --chunk-size"
        );
        return Err(CommandError::Other(problem));
    }
    let device: Device = Device::open(job.options.common.device_choice()?)?;
    JobContext::prepare(&job.options, &device, true, inputs.iter().copied(), Some(&job.output))
}

/// Computes `result` into a file that has the order of the `first` input. `title` is the timeline's.
fn save(
    mut context: JobContext,
    result: &DynLazy<'_>,
    first: &InputFile,
    job: &OutputOptions,
    title: &str,
) -> Result<()> {
    let mut file: NewDynFile = create_like(first, &context, job)?;
    context.progress.begin("computing");
    result.eval_into(&mut file)?;
    context.save_timeline(title)?;
    Ok(file.commit()?)
}

/// Creates the output, with the dtype, the shape, the order and the dimension names of `input`.
fn create_like(input: &InputFile, context: &JobContext, job: &OutputOptions) -> Result<NewDynFile> {
    Ok(NewDynFile::create_for(
        &input.array.lazy(&context.engine),
        &job.output,
        &job.options.save_options(),
    )?)
}
