//! A stream of the CPU device: a thread that works through a queue, later.

use super::capture::Node;
use super::chaos::Chaos;
use super::machine::Machine;
use crate::backend::{Command, StatusCallback};
use crate::sync::{lock, wait_until};
use crate::{Error, Result};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each launch")]
pub(super) enum Item {
    Work(Command),
    Replay(Arc<Vec<Node>>),
    Wait(Position),
    /// Notes the time for an event's record with this number.
    Stamp(Arc<Stamp>, u64),
    Callback(StatusCallback),
    /// Frees stream-ordered memory.
    Release(Box<dyn FnOnce() + Send>),
}

/// The newest record of an event that has been reached, and when.
pub(super) type Stamp = Mutex<Option<(u64, Instant)>>;

/// The point at which a queue has finished this many items.
#[derive(Clone)]
pub(super) struct Position(Arc<CommandQueue>, u64);

impl Position {
    pub fn is_reached(&self) -> bool {
        lock(&self.0.state).finished >= self.1
    }

    pub fn wait(&self) {
        drop(wait_until(&self.0.advanced, lock(&self.0.state), |state| state.finished >= self.1));
    }
}

pub(super) struct CommandQueue {
    state: Mutex<State>,
    filled: Condvar,
    advanced: Condvar,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    pushed: u64,
    finished: u64,
    /// Whether another thread is doing the current item.
    taken_over: bool,
    closed: bool,
}

/// A place at the head of a queue, for work that its holder does. Later items wait for its drop.
pub(super) struct Takeover(Arc<CommandQueue>);

impl Drop for Takeover {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        (state.taken_over, state.finished) = (false, state.finished + 1);
        if state.has_next_step() {
            self.0.filled.notify_one();
        }
        drop(state);
        self.0.advanced.notify_all();
    }
}

impl State {
    fn has_next_step(&mut self) -> bool {
        !self.taken_over && (self.closed || !self.items.is_empty())
    }
}

impl CommandQueue {
    pub fn start(machine: Arc<Machine>, number: usize, priority: i32) -> Result<Arc<Self>> {
        let queue = Arc::new(Self {
            state: Mutex::default(),
            filled: Condvar::new(),
            advanced: Condvar::new(),
        });
        let chaos = machine.options.seed.map(|seed| Chaos::new(seed, number));
        let mut runner = Runner { machine, priority, chaos };
        let own = Arc::clone(&queue);
        let thread = std::thread::Builder::new().name(format!("ndstream-cpu-{number}"));
        thread.spawn(move || own.serve(&mut runner)).map_err(Error::no_thread)?;
        Ok(queue)
    }

    /// # Safety
    /// As for `Backend::enqueue`, if the item is work or a replay.
    pub unsafe fn push(self: &Arc<Self>, item: Item) -> Position {
        let mut state = lock(&self.state);
        state.items.push_back(item);
        state.pushed += 1;
        let position = Position(Arc::clone(self), state.pushed);
        drop(state);
        self.filled.notify_one();
        position
    }

    /// `None` unless the queue is idle.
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

    /// The thread ends once the queue is empty.
    pub fn close(&self) {
        lock(&self.state).closed = true;
        self.filled.notify_one();
    }

    fn serve(&self, runner: &mut Runner) {
        loop {
            let next =
                wait_until(&self.filled, lock(&self.state), State::has_next_step).items.pop_front();
            let Some(item) = next else { return };
            runner.run(item);
            lock(&self.state).finished += 1;
            self.advanced.notify_all();
        }
    }
}

struct Runner {
    machine: Arc<Machine>,
    priority: i32,
    chaos: Option<Chaos>,
}

impl Runner {
    fn run(&mut self, item: Item) {
        match item {
            Item::Work(command) => self.work(&command),
            Item::Replay(nodes) => self.replay(&nodes),
            Item::Wait(position) => position.wait(),
            Item::Stamp(stamp, record) => {
                let mut stamp = lock(&stamp);
                *stamp = (*stamp).max(Some((record, Instant::now())));
            }
            Item::Callback(callback) => {
                self.dawdle();
                callback(self.machine.status("finish the stream's work"));
            }
            Item::Release(release) => release(),
        }
    }

    fn dawdle(&mut self) {
        if let Some(chaos) = &mut self.chaos {
            chaos.dawdle();
        }
    }

    fn work(&mut self, command: &Command) {
        self.dawdle();
        // SAFETY: whoever pushed the item vouched for it, and everything before it has run.
        unsafe { self.machine.run(command, self.priority) };
    }

    /// Capture order respects the dependencies. With a seed, any other order that does is taken.
    fn replay(&mut self, nodes: &[Node]) {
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
