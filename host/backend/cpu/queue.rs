//! A stream of the CPU device, which is a queue with a thread that works through it.

use super::capture::CapturedCommand;
use super::chaos::Chaos;
use super::hardware::Hardware;
use crate::backend::{Command, StatusCallback};
use crate::sync::{lock, wait_until};
use crate::{Error, Result};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Instant;

/// One entry of a stream's queue.
#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each launch")]
pub(super) enum Item {
    Work(Command),
    Replay(Arc<Vec<CapturedCommand>>),
    Wait(Position),
    /// Notes the time at which the stream reached an event's record. The number counts the times
    /// that the event has been recorded, and so tells this record from later ones.
    Timestamp(Arc<Timestamp>, u64),
    Callback(StatusCallback),
    /// Frees stream-ordered memory.
    Release(Box<dyn FnOnce() + Send>),
}

/// The number of the newest record of an event that a stream has reached, and the time when it did.
pub(super) type Timestamp = Mutex<Option<(u64, Instant)>>;

/// A point in a queue, which is reached when the queue has finished this many items.
#[derive(Clone)]
pub(super) struct Position(Arc<CommandQueue>, u64);

impl Position {
    pub fn is_reached(&self) -> bool {
        lock(&self.0.state).finished >= self.1
    }

    pub fn wait(&self) {
        let mut state: MutexGuard<'_, QueueState> = lock(&self.0.state);
        state.waiters += 1;
        wait_until(&self.0.advanced, state, |state| state.finished >= self.1).waiters -= 1;
    }
}

pub(super) struct CommandQueue {
    state: Mutex<QueueState>,
    /// Wakes the stream's thread when there is something for it to do.
    filled: Condvar,
    /// Wakes the threads that wait for a `Position`.
    advanced: Condvar,
}

#[derive(Default)]
struct QueueState {
    items: VecDeque<Item>,
    pushed: u64,
    finished: u64,
    /// The number of threads that wait for a `Position`.
    waiters: usize,
    /// Whether a thread other than the stream's is running the current command. See `Takeover`.
    taken_over: bool,
    closed: bool,
}

/// The right to run one command at the head of an idle queue, on the holder's thread. Later items
/// wait until this is dropped.
pub(super) struct Takeover(Arc<CommandQueue>);

impl Drop for Takeover {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.taken_over = false;
        if state.has_next_step() {
            self.0.filled.notify_one();
        }
        self.0.finish_item(state);
    }
}

impl QueueState {
    fn has_next_step(&mut self) -> bool {
        !self.taken_over && (self.closed || !self.items.is_empty())
    }
}

impl CommandQueue {
    pub fn start(hardware: Arc<Hardware>, number: usize, priority: i32) -> Result<Arc<Self>> {
        let queue = Arc::new(Self {
            state: Mutex::default(),
            filled: Condvar::new(),
            advanced: Condvar::new(),
        });
        let chaos = hardware.options.seed.map(|seed| Chaos::new(seed, number));
        let mut runner = Runner { hardware, priority, chaos };
        let served = Arc::clone(&queue);
        let thread = std::thread::Builder::new().name(format!("ndstream-cpu-{number}"));
        thread.spawn(move || served.serve(&mut runner)).map_err(Error::no_thread)?;
        Ok(queue)
    }

    /// # Safety
    /// If the item is a command or a replay, its memory must stay valid and free of conflicting use
    /// until it has run.
    pub unsafe fn push(self: &Arc<Self>, item: Item) -> Position {
        let mut state = lock(&self.state);
        state.items.push_back(item);
        state.pushed += 1;
        let position = Position(Arc::clone(self), state.pushed);
        drop(state);
        self.filled.notify_one();
        position
    }

    /// Reserves the head of the queue for the calling thread, or returns `None` if the queue is
    /// busy.
    pub fn take_over(self: &Arc<Self>) -> Option<Takeover> {
        let mut state = lock(&self.state);
        (state.finished == state.pushed).then(|| {
            (state.taken_over, state.pushed) = (true, state.pushed + 1);
            Takeover(Arc::clone(self))
        })
    }

    pub fn end(self: &Arc<Self>) -> Position {
        Position(Arc::clone(self), lock(&self.state).pushed)
    }

    /// Tells the stream's thread to end once the queue is empty.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.filled.notify_one();
    }

    fn serve(&self, runner: &mut Runner) {
        loop {
            let next = wait_until(&self.filled, lock(&self.state), QueueState::has_next_step)
                .items
                .pop_front();
            let Some(item) = next else { return };
            runner.run(item);
            self.finish_item(lock(&self.state));
        }
    }

    fn finish_item(&self, mut state: MutexGuard<'_, QueueState>) {
        state.finished += 1;
        // A notification is a system call even if no thread waits, which would slow a tiny job.
        if state.waiters > 0 {
            drop(state);
            self.advanced.notify_all();
        }
    }
}

/// The state of a stream's thread.
struct Runner {
    hardware: Arc<Hardware>,
    priority: i32,
    chaos: Option<Chaos>,
}

impl Runner {
    fn run(&mut self, item: Item) {
        match item {
            Item::Work(command) => self.work(&command),
            Item::Replay(nodes) => self.replay(&nodes),
            Item::Wait(position) => position.wait(),
            Item::Timestamp(timestamp, record) => {
                let mut timestamp = lock(&timestamp);
                *timestamp = (*timestamp).max(Some((record, Instant::now())));
            }
            Item::Callback(callback) => {
                self.pause();
                callback(self.hardware.status("finish the stream's work"));
            }
            Item::Release(release) => release(),
        }
    }

    fn pause(&mut self) {
        if let Some(chaos) = &mut self.chaos {
            chaos.pause();
        }
    }

    fn work(&mut self, command: &Command) {
        self.pause();
        // SAFETY: `CommandQueue::push` requires the command's memory to be valid until now, and
        // this thread has run every earlier item.
        unsafe { self.hardware.run(command, self.priority) };
    }

    /// Runs a graph's nodes in the order of capture, which respects their dependencies. With a
    /// seed, it picks a random order that also respects them.
    fn replay(&mut self, nodes: &[CapturedCommand]) {
        if self.chaos.is_none() {
            return nodes.iter().for_each(|node| self.work(&node.command));
        }
        let mut done = vec![false; nodes.len()];
        for _ in nodes {
            let is_ready =
                |&k: &usize| !done[k] && nodes[k].after.iter().all(|&earlier| done[earlier]);
            let ready: Vec<usize> = (0..nodes.len()).filter(is_ready).collect();
            let next = ready[self.chaos.as_mut().map_or(0, |chaos| chaos.below(ready.len()))];
            self.work(&nodes[next].command);
            done[next] = true;
        }
    }
}
