//! `ndstream eval`.

use crate::arguments::{Binding, EvalArguments, JobOptions};
use crate::expression::{self, Mistake, NamedArrays};
use crate::failure::{CommandError, Result};
use crate::printing::{self, MAX_PRINTED};
use crate::processes::Processes;
use crate::setup::{InputFile, JobContext, open_input};
use ndstream::{Device, DynLazy, Error, Explanation, NewDynFile, SaveOptions, format_shape};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

pub fn run(arguments: &EvalArguments, out: &mut impl Write) -> Result<()> {
    match arguments.mpi {
        true => Processes::together(|processes| run_on(processes, arguments, out)),
        false => run_on(&Processes::Alone, arguments, out),
    }
}

fn run_on(processes: &Processes, arguments: &EvalArguments, out: &mut impl Write) -> Result<()> {
    let EvalArguments { expression: text, inputs, output, options, .. } = arguments;
    let shown = |mistake: Mistake| CommandError::Other(mistake.show(text));
    let read = || {
        Ok((
            expression::parse(text).map_err(shown)?,
            open(inputs, options)?,
            options.common.device_choice()?,
        ))
    };
    let (tree, files, choice) = processes.agree(read())?;
    let device: Device = processes.device(choice)?;
    let build = || {
        let job: JobContext = JobContext::prepare(
            options,
            &device,
            processes.is_first(),
            files.values(),
            output.as_deref(),
        )?;
        let mut arrays: NamedArrays<'_> = NamedArrays::new();
        for (name, InputFile { array, .. }) in &files {
            let lazy: DynLazy<'static> = array.lazy(&job.engine);
            // A file whose attributes cannot be used is refused even if the expression leaves it out.
            lazy.dtype()?;
            arrays.insert(name, lazy);
        }
        Ok((expression::evaluate(&tree, &job.engine, &arrays).map_err(shown)?, job))
    };
    let (result, mut job) = processes.agree(build())?;
    let delivered: Result<Option<String>> = deliver(&result, arguments, processes, &mut job);
    let printed = delivered.map_err(|failure| match failure {
        CommandError::Library(error @ Error::BadIndex { .. }) => shown(error.into()),
        other => other,
    })?;

    // The progress bar leaves the screen first.
    drop(job);
    let printed = printed.filter(|_| processes.is_first());
    Ok(printed.map_or(Ok(()), |text| writeln!(out, "{}", text.trim_end()))?)
}

fn open<'a>(bindings: &'a [Binding], options: &JobOptions) -> Result<BTreeMap<&'a str, InputFile>> {
    let mut lists: BTreeMap<&str, Vec<&Path>> = BTreeMap::new();
    for Binding { name, file } in bindings {
        let list: &mut Vec<&Path> = lists.entry(name).or_default();
        if !list.is_empty() && options.join.or(options.stack).is_none() {
            let cure: &str = "rename one, or make one array of them with --join or --stack";
            return Err(CommandError::Other(format!("two inputs are called `{name}`; {cure}")));
        }
        list.push(file);
    }
    lists.into_iter().map(|(name, list)| Ok((name, open_input(&list, options)?))).collect()
}

/// Explains, saves or computes the result, and returns what there is to print.
fn deliver(
    result: &DynLazy<'static>,
    arguments: &EvalArguments,
    processes: &Processes,
    job: &mut JobContext,
) -> Result<Option<String>> {
    let options: SaveOptions = arguments.options.save_options();
    let check = || {
        let shape: &[usize] = result.shape()?;
        let form: String = format!("{} with the shape {}", result.dtype()?, format_shape(shape));
        if arguments.explain {
            // The output's order and chunks decide how the inputs are read. It is dropped, and so never appears.
            let plan: Explanation = match &arguments.output {
                Some(path) => {
                    result.explain_into(&NewDynFile::create_for(result, path, &options)?)?
                }
                None => result.explain()?,
            };
            return Ok(Some(format!("result: {form}\n{plan}")));
        } else if arguments.output.is_none() && shape.iter().product::<usize>() > MAX_PRINTED {
            return Err(CommandError::Other(format!(
                "the result is {form}, and only {MAX_PRINTED} elements are printed; save it with \
                -o FILE, or take a slice"
            )));
        }
        Ok(None)
    };
    if let Some(plan) = processes.agree(check())? {
        return Ok(Some(plan));
    }
    job.progress.begin("computing");
    let (file, printed) = match &arguments.output {
        Some(path) => (processes.save(result, path, &options)?, None),
        None => (None, Some(printing::text(&processes.eval(result)?))),
    };
    processes.agree(job.save_timeline(&format!("eval {}", arguments.expression)))?;
    file.map(NewDynFile::commit).transpose()?;
    Ok(printed)
}
