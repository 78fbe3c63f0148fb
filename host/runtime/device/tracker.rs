//! A *tracker* knows which commands of one stream have finished, and which commands of other
//! streams that stream already waits for.
//!
//! Recording an event after every command would cost a third more than the commands do. So a
//! command only takes a number, its *tick*, and an event is recorded when another stream has to
//! wait for the command. That wait also covers whatever was enqueued in between. Explicit events
//! avoid the extra waiting, because a stream that already follows a command does not wait for it
//! again.

use super::callback::{self, PendingCallback};
use super::clock::Clock;
use super::handle::Device;
use super::owned::Owned;
use crate::backend::{Backend, EventFlags, EventId, StreamId, StreamKind};
use crate::sync::lock;
use crate::{Error, Result};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

/// The time for which a thread polls a GPU before it sleeps. Waking takes up to a quarter of a
/// millisecond, which is little beside a wait of this length.
const SPIN_TIME: Duration = Duration::from_millis(10);

/// The commands that precede a point in a stream, as a count for each stream's clock. The clock of
/// the stream that has the point comes first.
#[derive(Clone, Default)]
pub(crate) struct VectorClock(Vec<(Arc<Clock>, u64)>);

impl VectorClock {
    /// Returns the clock of the stream that has the point.
    pub fn first_clock(&self) -> Option<&Arc<Clock>> {
        self.0.first().map(|(clock, _)| clock)
    }

    /// Records that the point has been reached, so that all commands before it have finished.
    pub fn finish(&self) {
        for (clock, tick) in &self.0 {
            clock.finished.fetch_max(*tick, SeqCst);
        }
    }
}

/// Identifies one command by its stream and its tick.
#[derive(Clone)]
pub(crate) struct Mark {
    tracker: Arc<Tracker>,
    tick: u64,
}

impl Mark {
    pub fn is_known_finished(&self) -> bool {
        self.tracker.clock.finished.load(SeqCst) >= self.tick
    }

    pub fn is_on(&self, tracker: &Tracker) -> bool {
        std::ptr::eq(&*self.tracker, tracker)
    }

    /// Whether the command is on a stream that the library made for its own work.
    pub fn is_on_own_stream(&self) -> bool {
        self.tracker.is_own
    }

    /// Moves the mark to a later command on its stream.
    pub fn advance_to(&mut self, tick: u64) {
        self.tick = tick;
    }

    /// Blocks until the command has finished.
    pub fn wait(&self) -> Result<()> {
        if self.is_known_finished() { Ok(()) } else { self.tracker.drain() }
    }

    pub fn resume_panic(&self) {
        self.tracker.device().panics().resume(Some(&self.tracker.clock));
    }
}

/// A stream of the backend, with the state that the safety rules need. All public `Stream`s that
/// name one stream share its tracker.
pub(crate) struct Tracker {
    stream: Owned<StreamId>,
    /// For a per-thread stream, the only thread on which its handle means this stream.
    thread: Option<ThreadId>,
    /// Whether the fence is recorded after every command, because the stream itself may be out of
    /// reach later. Other threads cannot name a per-thread stream, and the driver refuses every
    /// call on the legacy stream while any library captures on a blocking one.
    is_always_fenced: bool,
    /// Whether the library made the stream for its own work.
    is_own: bool,
    pub clock: Arc<Clock>,
    /// The event that other streams wait on, when they must follow this stream.
    fence: Mutex<Owned<EventId>>,
    /// The lock that is held for each call that enqueues. See [`Tracker::in_turn`].
    turn: Mutex<()>,
    /// The unfinished commands of other streams that this stream already waits for.
    follows: Mutex<VectorClock>,
    /// The callbacks that have been enqueued, which a failed wait must run itself.
    callbacks: Mutex<Vec<Weak<PendingCallback>>>,
}

impl Tracker {
    pub fn create(device: &Device, kind: StreamKind) -> Result<Arc<Self>> {
        let thread = if let StreamKind::PerThread(thread) = kind { Some(thread) } else { None };
        let is_default: bool = !matches!(kind, StreamKind::Created { .. });
        Self::new(Owned::new(device, device.backend()?.create_stream(kind)?), thread, is_default)
            .map(Arc::new)
    }

    /// Creates a non-blocking stream of default priority, for the library's own work.
    pub fn plain(device: &Device) -> Result<Arc<Self>> {
        let stream: StreamId = device
            .backend()?
            .create_stream(StreamKind::Created { blocking: false, priority: 0 })?;
        let mut tracker: Self = Self::new(Owned::new(device, stream), None, false)?;
        tracker.is_own = true;
        Ok(Arc::new(tracker))
    }

    /// Returns the one tracker of the legacy stream, or of a thread's default stream.
    pub fn of_default_stream(device: &Device, kind: StreamKind) -> Result<Arc<Self>> {
        callback::refuse_inside()?;
        let mut known = lock(device.default_streams());
        known.retain(|(_, tracker)| tracker.strong_count() > 0);
        let mut of_kind = known.iter().filter(|entry| entry.0 == kind);
        if let Some(tracker) = of_kind.find_map(|entry| entry.1.upgrade()?.downcast().ok()) {
            return Ok(tracker);
        }
        let tracker = Self::create(device, kind)?;
        known.push((kind, Arc::<Self>::downgrade(&tracker)));
        Ok(tracker)
    }

    /// Makes a tracker for a stream that another library has created.
    pub fn around(stream: Owned<StreamId>) -> Result<Arc<Self>> {
        Self::new(stream, None, false).map(Arc::new)
    }

    fn new(
        stream: Owned<StreamId>,
        thread: Option<ThreadId>,
        is_always_fenced: bool,
    ) -> Result<Self> {
        let fence = Mutex::new(Owned::event(&stream.device, EventFlags::UNTIMED)?);
        let (clock, turn, follows, callbacks) = Default::default();
        Ok(Self {
            stream,
            thread,
            is_always_fenced,
            is_own: false,
            clock,
            fence,
            turn,
            follows,
            callbacks,
        })
    }

    pub fn device(&self) -> &Device {
        &self.stream.device
    }

    /// Returns the backend and the stream's handle for a driver call, if this thread may make one.
    #[inline]
    pub fn enter(&self) -> Result<(&dyn Backend, StreamId)> {
        let backend = self.device().backend()?;
        if self.thread.is_some_and(|owner| owner != thread::current().id()) {
            return Err(Error::WrongThread);
        }
        Ok((backend, self.stream.id))
    }

    /// Runs `enqueue` while no other thread enqueues on this stream. Driver 580 can run a graph's
    /// replay out of order if another thread enqueues on its stream during the call.
    #[inline]
    pub fn in_turn<R>(&self, enqueue: impl FnOnce() -> R) -> R {
        let _turn = lock(&self.turn);
        enqueue()
    }

    /// Gives the next tick to the command that has just been enqueued, and records the fence if
    /// this stream records it after every command. The tick is taken after the enqueueing, so an
    /// event that is recorded after reading the clock covers every command that the clock has
    /// counted.
    pub fn tick(&self, enqueued: &Result<()>) -> (u64, Result<()>) {
        let was_refused: bool = enqueued.as_ref().is_err_and(Error::is_blocked_by_capture);
        let fenced =
            if self.is_always_fenced && !was_refused { self.fence_or_drain() } else { Ok(()) };
        (self.clock.enqueued.fetch_add(1, SeqCst) + 1, fenced)
    }

    pub fn mark(self: &Arc<Self>, tick: u64) -> Mark {
        Mark { tracker: Arc::clone(self), tick }
    }

    /// Records the fence. If the record fails, the host waits for the stream, so that no later wait
    /// can miss the work.
    fn fence_or_drain(&self) -> Result<()> {
        let (backend, stream) = self.enter()?;
        loop {
            let recorded: Result<()> = backend.record(lock(&self.fence).id, stream);
            // A capture that blocks the record began after the command was accepted. So it is on
            // another thread, which will end it, and trying again will succeed.
            if !recorded.as_ref().is_err_and(Error::is_blocked_by_capture) {
                return recorded.inspect_err(|_| drop(backend.wait_for_stream(stream)));
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// Returns all commands that precede an event that is recorded on this stream from now on.
    pub fn past(&self) -> VectorClock {
        let mut past = self.local_past();
        past.0.extend_from_slice(&lock(&self.follows).0);
        past
    }

    fn local_past(&self) -> VectorClock {
        VectorClock(vec![(Arc::clone(&self.clock), self.clock.enqueued.load(SeqCst))])
    }

    /// Notes that a wait for `past` has been enqueued.
    pub fn note_follows(&self, past: &VectorClock) {
        let follows = &mut lock(&self.follows).0;
        for (clock, tick) in past.0.iter().filter(|(clock, _)| !Arc::ptr_eq(clock, &self.clock)) {
            match follows.iter_mut().find(|known| Arc::ptr_eq(&known.0, clock)) {
                Some(known) => known.1 = known.1.max(*tick),
                None => follows.push((Arc::clone(clock), *tick)),
            }
        }
        follows.retain(|(clock, tick)| clock.finished.load(SeqCst) < *tick);
    }

    /// Makes later work on this stream wait for `mark`, a command of another stream, unless this
    /// stream already follows that command.
    pub fn follow(&self, mark: &Mark) -> Result<()> {
        let covers = |(clock, tick): &(Arc<Clock>, u64)| {
            Arc::ptr_eq(clock, &mark.tracker.clock) && *tick >= mark.tick
        };
        if mark.is_known_finished() || lock(&self.follows).0.iter().any(covers) {
            return Ok(());
        }
        let ((backend, stream), other) = (self.enter()?, &mark.tracker);
        let fence = lock(&other.fence);
        let past = if other.thread.is_some() { other.local_past() } else { other.past() };
        if other.thread.is_none() {
            other.in_turn(|| backend.record(fence.id, other.stream.id))?;
        }
        self.in_turn(|| backend.order_after(stream, fence.id))?;
        self.note_follows(&past);
        Ok(())
    }

    /// Waits for all commands that have been enqueued. Any thread may call this.
    pub fn drain(&self) -> Result<()> {
        self.drain_spinning_for(SPIN_TIME)
    }

    /// Waits for all commands that have been enqueued. On a GPU, the thread polls for `spin_time`
    /// before it sleeps.
    pub fn drain_spinning_for(&self, spin_time: Duration) -> Result<()> {
        let backend = self.device().backend()?;
        let enqueued = self.clock.enqueued.load(SeqCst);
        let fence = || lock(&self.fence).id;
        let outcome = match self.enter() {
            // The work must have ended when this returns, so after an error the driver's own wait
            // follows.
            Ok((_, stream)) if backend.info().is_gpu() => {
                self.spin_then_sleep(spin_time).or_else(|_| backend.wait_for_stream(stream))
            }
            Ok((_, stream)) => backend.wait_for_stream(stream),
            Err(_) => backend.wait_for_event(fence()),
        };
        let outcome: Result<()> = match outcome {
            Err(error) if error.is_blocked_by_capture() => backend.wait_for_event(fence()),
            outcome => outcome,
        };
        match &outcome {
            Ok(()) => drop(self.clock.finished.fetch_max(enqueued, SeqCst)),
            // A wait on a failed context may return before the callbacks have run. They may hold
            // borrows, so they are run here.
            Err(error) if error.is_sticky() => {
                let pending: Vec<Arc<PendingCallback>> =
                    lock(&self.callbacks).iter().filter_map(Weak::upgrade).collect();
                pending.iter().for_each(|callback| callback.run(Err(error.clone())));
            }
            Err(_) => {}
        }
        outcome
    }

    /// Polls the stream for `spin_time`, and then sleeps until it is idle. The driver's own wait
    /// would keep a core busy to the end, and the flag that changes this belongs to the context,
    /// which other libraries share.
    fn spin_then_sleep(&self, spin_time: Duration) -> Result<()> {
        let ((backend, stream), began) = (self.enter()?, Instant::now());
        while !backend.is_stream_idle(stream)? {
            if began.elapsed() >= spin_time {
                let flags = EventFlags { blocking_sync: true, ..EventFlags::UNTIMED };
                let end = Owned::event(self.device(), flags)?;
                self.in_turn(|| backend.record(end.id, stream))?;
                return backend.wait_for_event(end.id);
            }
            (0..8).for_each(|_| std::hint::spin_loop());
        }
        Ok(())
    }

    pub fn add_callback(&self, pending: &Arc<PendingCallback>) -> Result<()> {
        let (backend, stream) = self.enter()?;
        let mut callbacks = lock(&self.callbacks);
        if callbacks.len() == callbacks.capacity() {
            callbacks.retain(|callback| callback.strong_count() > 0);
        }
        callbacks.push(Arc::downgrade(pending));
        drop(callbacks);
        let pending = Arc::clone(pending);
        backend.add_callback(stream, Box::new(move |status| pending.run(status)))
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        // No mark refers to this tracker any more, so other streams may forget that they follow it.
        self.clock.finished.store(u64::MAX, SeqCst);
    }
}
