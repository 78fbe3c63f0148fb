//! The messages that the ranks of a cluster exchange. This is the only file that calls MPI.
//!
//! After each step that can fail, the ranks *agree*: each reports its state, so that all go on
//! together or all return the same error.

use crate::{Error, Result};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Root, Source};
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The most bytes in one message. MPI counts in 32 bits, so longer data go in several messages.
const MOST_IN_MESSAGE: usize = 1 << 30;

/// The states that a rank can report in an agreement.
const IS_WELL: u64 = 0;
const HAS_FAILED: u64 = 1;
const IS_LEAVING: u64 = 2;

/// The exit code of a Rust program that has panicked.
const PANICKED: i32 = 101;

/// Names one [`Ranks`] of this process. A graph may go to another thread, so it holds only this.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct RanksId(u64);

thread_local! {
    /// The connections that this thread has made.
    static CONNECTIONS: RefCell<Vec<Weak<Ranks>>> = const { RefCell::new(Vec::new()) };
}

/// This process's connection to the other ranks. Every method but the getters is collective: all
/// ranks must call it, in the same order.
///
/// A rank that drops this value takes part in one more agreement, in which it reports that it is
/// leaving. So each sequence of collective calls must start with an agreement, and must end if the
/// agreement fails.
pub(crate) struct Ranks {
    pub id: RanksId,
    /// A duplicate of the caller's communicator, so that these messages never mix with the
    /// caller's.
    communicator: SimpleCommunicator,
    /// This rank's number among the ranks on its machine.
    pub local: usize,
    /// The number of bytes that this rank has handed to MPI.
    sent: Cell<u64>,
    /// The first rank that has left. All ranks learn of the departure in one agreement, and send
    /// nothing afterwards.
    departed: Cell<Option<usize>>,
    /// This rank's panic, which is held back until the other ranks have cleaned up.
    panic: Cell<Option<Box<dyn Any + Send>>>,
}

/// The division of an axis among the ranks. It lists where each rank's rows start, and then where
/// the last rank's rows end.
#[derive(Clone)]
pub(crate) struct Cuts(Arc<[usize]>);

impl Cuts {
    /// Divides `len` rows as evenly as possible, so that each rank's rows start at a multiple of
    /// `step`.
    pub fn even(len: usize, ranks: usize, step: usize) -> Self {
        let steps = len.div_ceil(step);
        let cut = |rank: usize| (steps / ranks * rank + rank.min(steps % ranks)) * step;
        Self((0..=ranks).map(|rank| cut(rank).min(len)).collect())
    }

    /// Gives each rank the number of rows that `lengths` lists for it.
    pub fn of_lengths(lengths: &[u64]) -> Self {
        let ends = lengths.iter().scan(0_usize, |end, &len| {
            *end = end.saturating_add(len as usize);
            Some(*end)
        });
        Self([0].into_iter().chain(ends).collect())
    }

    pub fn rows_of(&self, rank: usize) -> Range<usize> {
        self.0[rank]..self.0[rank + 1]
    }

    pub fn len(&self) -> usize {
        self.0[self.0.len() - 1]
    }
}

/// Whether this process has ever been one of several ranks.
static IS_IN_CLUSTER: AtomicBool = AtomicBool::new(false);

pub(crate) fn is_in_cluster() -> bool {
    IS_IN_CLUSTER.load(Relaxed)
}

impl Ranks {
    pub fn new(communicator: &impl Communicator) -> Rc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        IS_IN_CLUSTER.fetch_or(communicator.size() > 1, Relaxed);
        let local = communicator.split_shared(communicator.rank()).rank() as usize;
        let ranks: Rc<Self> = Rc::new(Self {
            id: RanksId(NEXT_ID.fetch_add(1, Relaxed)),
            communicator: communicator.duplicate(),
            local,
            sent: Cell::new(0),
            departed: Cell::new(None),
            panic: Cell::new(None),
        });
        CONNECTIONS.with_borrow_mut(|all: &mut Vec<Weak<Self>>| {
            all.retain(|earlier: &Weak<Self>| earlier.strong_count() > 0);
            all.push(Rc::downgrade(&ranks));
        });
        ranks
    }

    /// The connection with this `id`, if this thread has made it and still has it.
    pub fn find(id: RanksId) -> Option<Rc<Self>> {
        CONNECTIONS
            .with_borrow(|all| all.iter().filter_map(Weak::upgrade).find(|ranks| ranks.id == id))
    }

    pub fn rank(&self) -> usize {
        self.communicator.rank() as usize
    }

    pub fn count(&self) -> usize {
        self.communicator.size() as usize
    }

    /// The bytes that this rank has handed to MPI.
    pub fn sent_bytes(&self) -> u64 {
        self.sent.get()
    }

    fn note_sent(&self, bytes: usize) {
        self.sent.set(self.sent.get() + bytes as u64);
    }

    /// Sends `number` to all ranks, and returns the number that each rank has sent.
    pub fn gather_numbers(&self, number: u64) -> Vec<u64> {
        let mut all = vec![0; self.count()];
        self.communicator.all_gather_into(&number, &mut all[..]);
        self.note_sent(size_of::<u64>());
        all
    }

    /// Copies the `bytes` of rank `from` to every rank. The buffers of all ranks must have one
    /// length.
    pub fn broadcast(&self, from: usize, bytes: &mut [u8]) {
        self.note_sent(if from == self.rank() { bytes.len() } else { 0 });
        let root = self.communicator.process_at_rank(from as i32);
        bytes.chunks_mut(MOST_IN_MESSAGE).for_each(|part| root.broadcast_into(part));
    }

    pub fn broadcast_text(&self, from: usize, text: &str) -> String {
        let mut bytes = text.as_bytes().to_vec();
        bytes.resize(self.gather_numbers(text.len() as u64)[from] as usize, 0);
        self.broadcast(from, &mut bytes);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Sends each buffer in `sent` to its rank, and fills each buffer in `received` from its rank.
    /// The two ends of a message must have one length.
    pub fn exchange<'a>(
        &self,
        sent: impl Iterator<Item = (usize, &'a [u8])>,
        received: impl Iterator<Item = (usize, &'a mut [u8])>,
    ) {
        let rank = |number: usize| self.communicator.process_at_rank(number as i32);
        // The sends do not block, so two ranks that send to each other both reach their receives.
        mpi::request::scope(|scope| {
            let parts = sent
                .flat_map(|(to, bytes)| bytes.chunks(MOST_IN_MESSAGE).map(move |part| (to, part)));
            let parts = parts.inspect(|(_, part)| self.note_sent(part.len()));
            let sends: Vec<_> =
                parts.map(|(to, part)| rank(to).immediate_send(scope, part)).collect();
            for (from, bytes) in received {
                bytes
                    .chunks_mut(MOST_IN_MESSAGE)
                    .for_each(|part| _ = rank(from).receive_into(part));
            }
            sends.into_iter().for_each(|send| send.wait_without_status());
        });
    }

    /// Returns this rank's `outcome` if no rank has failed. Otherwise every rank gets the error of
    /// the first rank that has.
    pub fn agree<T>(&self, outcome: Result<T>) -> Result<T> {
        match outcome {
            // This error comes from an earlier agreement and already names its rank, so it is
            // returned unchanged.
            Err(error @ Error::OnRank { .. }) => {
                self.agree_on_any(Err::<T, _>(&error)).or(Err(error))
            }
            outcome => self.agree_on_any(outcome),
        }
    }

    /// Agrees on an outcome with any type of error, which is sent to the other ranks as text.
    pub fn agree_on_any<T>(&self, outcome: Result<T, impl std::fmt::Display>) -> Result<T> {
        let states: Vec<u64> = self.share_state(if outcome.is_ok() { IS_WELL } else { HAS_FAILED });
        if let Some(rank) = self.departed.get() {
            let problem: &str = "it has dropped its `Cluster` early, perhaps after an error of its outcome; \
                pass what can fail on one rank through `Cluster::agree`";
            return Err(Error::OnRank { rank, problem: problem.into() });
        }
        let first: Option<usize> = states.iter().position(|&state: &u64| state == HAS_FAILED);
        let Some(rank) = first else {
            return outcome.map_err(|_| unreachable!("it has not failed"));
        };
        let text = outcome.err().map(|error| error.to_string()).unwrap_or_default();
        Err(Error::OnRank { rank, problem: self.broadcast_text(rank, &text) })
    }

    /// Agrees on the outcome of `work`, which must make no collective call. If `work` panics, the
    /// other ranks get an error, and this rank keeps the panic for
    /// [`end_failed_call`](Self::end_failed_call).
    pub fn agree_on_work<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match catch_unwind(AssertUnwindSafe(work)) {
            Ok(result) => self.agree(result),
            Err(panic) => {
                self.panic.set(Some(panic));
                self.agree_on_any(Err("it has panicked"))
            }
        }
    }

    /// Waits until all ranks have cleaned up after an error, because a rank that exits gets the
    /// others killed. If the error was this rank's panic, the panic is then resumed.
    pub fn end_failed_call(&self) {
        self.share_state(HAS_FAILED);
        if let Some(panic) = self.panic.take() {
            resume_unwind(panic);
        }
    }

    /// Reports this rank's `state`, and returns the state of each rank. The list is empty if a rank
    /// had left before.
    fn share_state(&self, state: u64) -> Vec<u64> {
        if self.departed.get().is_some() {
            return Vec::new();
        }
        let states: Vec<u64> = self.gather_numbers(state);
        self.departed.set(states.iter().position(|&state: &u64| state == IS_LEAVING));
        states
    }

    /// Fails on all ranks unless they have the same `fingerprint`.
    pub fn require_same(&self, fingerprint: u64, rule: &str) -> Result<()> {
        let all = self.gather_numbers(fingerprint);
        match all.iter().position(|&theirs| theirs != all[0]) {
            Some(rank) => {
                Err(Error::OnRank { rank, problem: format!("it differs from rank 0; {rule}") })
            }
            None => Ok(()),
        }
    }
}

impl Drop for Ranks {
    /// Tells the other ranks that this one is leaving. Finalising MPI comes next and waits for
    /// them, so they must not be waiting for this rank.
    fn drop(&mut self) {
        // After a panic only an abort is safe, because the other ranks may be anywhere, even in the
        // program's own MPI calls.
        if std::thread::panicking() && self.count() > 1 {
            self.communicator.abort(PANICKED);
        }
        self.share_state(IS_LEAVING);
    }
}
