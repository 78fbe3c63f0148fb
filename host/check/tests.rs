//! Tests of the suite itself, which need no GPU.

use super::checker::Checker;
use super::generate;
use super::maps::{KernelOptions, WIDTHS};
use super::primitive::{PRIMITIVES, Primitive};
use super::suite::{self, Trial};
use crate::backend::cpu::DryGpu;
use crate::{CpuOptions, Device};
use fastrand::Rng;
use ndstream_kernels::builtin::pieces::{Type, table};
use std::sync::Arc;

/// A checker whose tested device joins kernels as for a GPU, and runs none.
fn dry() -> (Checker, Arc<DryGpu>) {
    let (gpu, mut options) = (Arc::new(DryGpu::default()), CpuOptions::new());
    options.dry_gpu = Some(Arc::clone(&gpu));
    (Checker::new(&Device::cpu_with(options).unwrap()).unwrap(), gpu)
}

#[test]
fn a_sample_of_each_kind_of_trial_passes_on_the_cpu() {
    let (mut checker, mut rng) = (Checker::new(&Device::cpu()).unwrap(), Rng::with_seed(1));
    let all = suite::all(&mut rng);
    for trial in all.iter().step_by(83).filter(|trial| !matches!(trial, Trial::Job(_))) {
        trial.run(&mut checker, &mut rng).unwrap();
    }
    assert!(checker.results > 1500 && checker.differences.is_empty(), "{:#?}", checker.differences);
}

#[test]
fn loops_pass_on_the_cpu_alone_and_in_folds() {
    let (mut checker, mut rng) = (Checker::new(&Device::cpu()).unwrap(), Rng::with_seed(4));
    let loops = Vec::from_iter(generate::loops(&mut rng).into_iter().step_by(31));
    let options = KernelOptions { widths: &WIDTHS[..1], shares_inputs: false };
    for trial in [Trial::FoldsOfDigest(loops.clone()), Trial::Maps(loops, options)] {
        trial.run(&mut checker, &mut rng).unwrap();
    }
    assert!(checker.results > 30 && checker.differences.is_empty(), "{:#?}", checker.differences);
}

#[test]
fn a_device_that_computes_nothing_fails_every_comparison() {
    let ((mut checker, _), mut rng) = (dry(), Rng::with_seed(2));
    // A sum with a random array is never what the memory held before.
    let add = Primitive::from_row(table::add(), Type::I32).unwrap();
    let giving_i32 = generate::singles().filter(|single| single.result() == Type::I32);
    let sums = Vec::from_iter(giving_i32.map(|single| single.then(add, 0)));
    let trials = [
        Trial::Maps(sums.clone(), KernelOptions { widths: &WIDTHS, shares_inputs: true }),
        Trial::Folds(sums[0].clone()),
        Trial::FoldsOfDigest(sums[..1].into()),
    ];
    for trial in trials {
        let before = (checker.results, checker.differences.len());
        trial.run(&mut checker, &mut rng).unwrap();
        assert!(checker.results > before.0);
        assert_eq!(
            checker.differences.len() - before.1,
            checker.results - before.0,
            "{}",
            trial.describe()
        );
    }
}

#[test]
fn a_digest_that_goes_wrong_is_narrowed_to_one_program() {
    let (mut checker, _) = dry();
    let programs = Vec::from_iter(generate::singles().take(5));
    let shortest = generate::digest(&programs[..1]).to_string();
    Trial::FoldsOfDigest(programs).run(&mut checker, &mut Rng::with_seed(2)).unwrap();
    assert!(!checker.differences.is_empty());
    assert!(checker.differences.iter().all(|line| line.contains(&shortest)));
}

#[test]
fn there_is_a_pair_for_every_two_operations_whose_types_fit() {
    let fitting = PRIMITIVES.iter().flat_map(|first| {
        PRIMITIVES
            .iter()
            .map(|second| second.operands.iter().filter(|&&dtype| dtype == first.result).count())
    });
    let operands = Vec::from_iter(fitting.filter(|&count| count > 0));
    assert_eq!(generate::pairs().len(), operands.iter().sum::<usize>());
    assert_eq!(generate::pairs_once().len(), operands.len());
}

/// A new row of the table fails this until the suite uses it.
#[test]
fn the_suite_joins_every_piece_and_every_width_of_tile() {
    let ((mut checker, gpu), mut rng) = (dry(), Rng::with_seed(3));
    let singles = Vec::from_iter(generate::singles());
    let copies = singles.iter().filter(|single| single.to_string().contains("select_"));
    let folds = copies.flat_map(|single| [(); 6].map(|()| Trial::Folds(single.clone())));
    let maps =
        Trial::Maps(singles.clone(), KernelOptions { widths: &WIDTHS, shares_inputs: false });
    let loops = Trial::FoldsOfDigest(generate::loops(&mut rng)[..4].into());
    folds.chain([maps, loops]).for_each(|trial| trial.run(&mut checker, &mut rng).unwrap());

    let ptx = gpu.take().concat();
    let joined =
        rustc_hash::FxHashSet::from_iter(ptx.lines().filter_map(|line| line.strip_prefix("{ // ")));
    // Only the built-in jobs have tables, stencils, boxes and shortlists.
    let for_jobs = [
        "look_up_",
        "read_only_",
        "is_within",
        "nearest",
        "reflect",
        "wrap",
        "each_in_box",
        "one_in_box",
        "sum_f32",
        "entry_",
        "element_of_entry_",
        "index_of_entry_",
        "listed_entry_",
        "shortlist_",
        "merged_shortlists_",
        "select_shortlist",
    ];
    // A cast to the same type is left out, a sine comes with its cosine, and elements of up to 32 bits take a packed rank.
    let is_unused = |name: &str| match name.split('_').collect::<Vec<&str>>()[..] {
        ["to", to, from] => to == from,
        ["sin" | "cos", "f32"] => true,
        ["ranked", dtype] => !dtype.ends_with("64"),
        _ => false,
    };
    for name in crate::codegen::piece_names().filter(|name| !joined.contains(name)) {
        assert!(is_unused(name) || for_jobs.iter().any(|start| name.starts_with(start)), "{name}");
    }
}
