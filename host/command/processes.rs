//! The processes that carry out `eval`: this one alone, or with `--mpi` all that `mpirun` has started.

use crate::failure::{CommandError, Result};
use ndstream::{Device, DeviceChoice, DynArray, DynLazy, NewDynFile, SaveOptions};
use std::path::Path;

pub enum Processes {
    Alone,
    #[cfg(feature = "mpi")]
    Together(ndstream::Cluster),
}

impl Processes {
    #[cfg(not(feature = "mpi"))]
    pub fn together(_: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        Err(CommandError::Other(
            "this build has no MPI; build ndstream with `--features mpi`".into(),
        ))
    }

    /// Runs `work`, all of whose failures must be agreed on. The first rank prints the error.
    #[cfg(feature = "mpi")]
    pub fn together(work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        use ndstream::mpi::{self, Threading};

        let (universe, _) = mpi::initialize_with_threading(Threading::Funneled)
            .expect("nothing else initialises MPI");
        let processes: Self = Self::Together(ndstream::Cluster::new(&universe.world()));
        // `mpirun` kills all ranks as soon as one has failed, so the error is printed before MPI is finalised.
        work(&processes).map_err(|failure| {
            if processes.is_first() {
                crate::printing::tell(format_args!("error: {failure}"));
            }
            CommandError::AlreadyPrinted
        })
    }

    pub fn is_first(&self) -> bool {
        match self {
            Self::Alone => true,
            #[cfg(feature = "mpi")]
            Self::Together(cluster) => cluster.rank() == 0,
        }
    }

    /// Makes one rank's failure that of all.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        match self {
            Self::Alone => outcome,
            #[cfg(feature = "mpi")]
            Self::Together(cluster) => Ok(cluster.agree(outcome)?),
        }
    }

    pub fn device(&self, choice: DeviceChoice) -> Result<Device> {
        Ok(match self {
            Self::Alone => Device::open(choice)?,
            #[cfg(feature = "mpi")]
            Self::Together(cluster) => cluster.device(choice)?,
        })
    }

    pub fn eval(&self, array: &DynLazy<'_>) -> Result<DynArray> {
        Ok(match self {
            Self::Alone => array.eval()?,
            #[cfg(feature = "mpi")]
            Self::Together(cluster) => cluster.eval(array)?,
        })
    }

    /// Computes `array` into a file. A process that is alone returns the file before it is committed.
    pub fn save(
        &self,
        array: &DynLazy<'_>,
        path: &Path,
        options: &SaveOptions,
    ) -> Result<Option<NewDynFile>> {
        match self {
            Self::Alone => {
                let mut file: NewDynFile = NewDynFile::create_for(array, path, options)?;
                array.eval_into(&mut file)?;
                Ok(Some(file))
            }
            #[cfg(feature = "mpi")]
            Self::Together(cluster) => {
                Ok(cluster.save_with(array, path, options).map(|()| None)?)
            }
        }
    }
}
