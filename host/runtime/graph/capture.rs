//! Capturing work into a graph.

use super::captured::{Captured, Graph};
use super::nodes::{self, Callback, CopyNode, KernelNode, Kind, Node, Place};
use super::users::Users;
use crate::backend::{
    CaptureMode, Command, EventFlags, EventId, GraphId, HostFunction, StreamId, StreamKind,
};
use crate::runtime::device::callback::Repeated;
use crate::runtime::device::handle::Device;
use crate::runtime::device::label::Label;
use crate::runtime::device::owned::Owned;
use crate::runtime::launch::arguments::{Arguments, prepare};
use crate::runtime::launch::options::LaunchOptions;
use crate::runtime::launch::work::Work;
use crate::runtime::memory::element::Element;
use crate::runtime::memory::host::sealed::HostEnd;
use crate::runtime::memory::region::Access;
use crate::runtime::memory::shared::SharedArray;
use crate::runtime::memory::slice::{DeviceSlice, DeviceSliceMut};
use crate::sync::lock;
use crate::{Error, Result};
use ndarray::Dimension;
use ndstream_kernels::Kernel;
use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// The driver's codes for mistakes in a capture.
const CAPTURE_CODES: std::ops::RangeInclusive<u32> = 900..=908;

/// A stream whose work is recorded and not run. See [`Device::capture`].
///
/// It is a stream of the capture's own, and has no way to wait or to borrow. So the usual mistakes
/// (synchronizing it, capturing the legacy stream, replaying into freed memory) cannot be written.
pub struct Capture<'a> {
    draft: &'a Draft,
    branch: usize,
}

/// A graph in the making.
struct Draft {
    device: Device,
    serial: u64,
    /// Carries each fork and join.
    event: Owned<EventId>,
    branches: RefCell<Vec<Branch>>,
    nodes: RefCell<Vec<Node>>,
    users: RefCell<Users>,
    /// Set when the driver's graph may differ from `nodes`.
    spoiled: RefCell<Option<Error>>,
    capturing: Cell<bool>,
}

struct Branch {
    stream: Owned<StreamId>,
    /// What the branch's next node will directly follow.
    tips: Vec<usize>,
    past: Vec<usize>,
}

impl Device {
    /// Records what `work` enqueues as a graph, without running it. The closure's result, such as
    /// handles to nodes that you will change later, is returned beside it.
    ///
    /// ```
    /// use ndstream::{CaptureMode, Device, DeviceArray, kernels};
    ///
    /// let device = Device::best()?;
    /// let mut x = DeviceArray::<i32>::zeros(&device, 3)?;
    /// let (graph, step) = device.capture(CaptureMode::ThreadLocal, |capture| {
    ///     capture.launch(kernels::process_in_place(), (&mut x, 1, 1))
    /// })?;
    /// let (mut exec, stream) = (graph.instantiate()?, device.stream()?);
    /// stream.replay(&exec)?.replay(&exec)?;
    /// exec.set_arguments(&step, (&mut x, 10, 0))?;
    /// stream.replay(&exec)?;
    /// assert_eq!(x.to_array()?.to_vec(), [20; 3]);
    /// # Ok::<(), ndstream::Error>(())
    /// ```
    pub fn capture<R>(
        &self,
        mode: CaptureMode,
        work: impl FnOnce(&Capture<'_>) -> Result<R>,
    ) -> Result<(Graph, R)> {
        static SERIALS: AtomicU64 = AtomicU64::new(0);
        let draft = Draft {
            device: self.clone(),
            serial: SERIALS.fetch_add(1, Relaxed),
            event: Owned::event(self, EventFlags::UNTIMED)?,
            branches: RefCell::default(),
            nodes: RefCell::default(),
            users: RefCell::default(),
            spoiled: RefCell::default(),
            capturing: Cell::new(false),
        };
        let root = Capture { draft: &draft, branch: draft.new_branch()? };
        self.backend()?.begin_capture(draft.stream(0), mode)?;
        draft.capturing.set(true);

        let result = work(&root)?;
        let handle = draft.end()?;
        let captured = Captured {
            handle: Mutex::new(handle),
            serial: draft.serial,
            nodes: draft.nodes.take(),
        };
        Ok((Graph(Arc::new(captured)), result))
    }
}

impl Draft {
    fn stream(&self, branch: usize) -> StreamId {
        self.branches.borrow()[branch].stream.id
    }

    fn new_branch(&self) -> Result<usize> {
        let stream = self
            .device
            .backend()?
            .create_stream(StreamKind::Created { blocking: false, priority: 0 })?;
        let mut branches = self.branches.borrow_mut();
        branches.push(Branch {
            stream: Owned::new(&self.device, stream),
            tips: Vec::new(),
            past: Vec::new(),
        });
        Ok(branches.len() - 1)
    }

    /// Makes `branch` wait for all that `other` has so far.
    fn order(&self, branch: usize, other: usize) -> Result<()> {
        let backend = self.device.backend()?;
        let ordered = backend.record(self.event.id, self.stream(other));
        self.or_spoil(
            ordered.and_then(|()| backend.order_after(self.stream(branch), self.event.id)),
        )?;

        let mut branches = self.branches.borrow_mut();
        let mut tips = branches[other].tips.clone();
        let past = branches[other].past.clone();
        let own = &mut branches[branch];
        tips.retain(|tip| !own.tips.contains(tip));
        own.tips.extend(tips);
        own.past.resize(own.past.len().max(past.len()), 0);
        own.past.iter_mut().zip(past).for_each(|(own, theirs)| *own = theirs.max(*own));
        Ok(())
    }

    fn or_spoil<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            self.spoiled.borrow_mut().get_or_insert_with(|| error.clone());
        })
    }

    /// Joins the branches that are still open, which the driver insists on, and ends the capture.
    fn end(&self) -> Result<Owned<GraphId>> {
        let branches = self.branches.borrow().len();
        (1..branches).for_each(|branch| drop(self.order(0, branch)));
        self.capturing.set(false);
        let graph = self
            .device
            .backend()?
            .end_capture(self.stream(0))
            .map(|graph| Owned::new(&self.device, graph));
        self.spoiled.take().map_or(graph, Err)
    }
}

impl Drop for Draft {
    /// A capture must be ended even after an error or a panic.
    fn drop(&mut self) {
        if self.capturing.get() {
            // A capture that its own mistake has invalidated has been reported already.
            let is_news = |error: &Error| {
                error.driver().is_none_or(|own| !CAPTURE_CODES.contains(&own.code()))
            };
            self.spoiled.take();
            self.device.report_later(self.end().err().filter(is_news).map_or(Ok(()), Err));
        }
    }
}

impl<'a> Capture<'a> {
    /// Records a copy from the host.
    pub fn upload<'d, T: Element, D: Dimension>(
        &self,
        from: &SharedArray<'static, T, D>,
        to: impl Into<DeviceSliceMut<'d, T>>,
    ) -> Result<CopyNode> {
        self.add(Work::upload(HostEnd::shared(from, false), to.into())?, None).map(CopyNode)
    }

    /// Records a copy to the host.
    pub fn download<'d, T: Element, D: Dimension>(
        &self,
        from: impl Into<DeviceSlice<'d, T>>,
        to: &SharedArray<'static, T, D>,
    ) -> Result<CopyNode> {
        self.add(Work::download(from.into(), HostEnd::shared(to, true))?, None).map(CopyNode)
    }

    /// Records a copy within the device.
    pub fn copy<'d, T: Element>(
        &self,
        from: impl Into<DeviceSlice<'d, T>>,
        to: impl Into<DeviceSliceMut<'d, T>>,
    ) -> Result<CopyNode> {
        self.add(Work::copy(from.into(), to.into())?, None).map(CopyNode)
    }

    /// Records a fill.
    pub fn fill<'d, T: Element>(
        &self,
        target: impl Into<DeviceSliceMut<'d, T>>,
        value: T,
    ) -> Result<()> {
        Work::fill(&self.draft.device, target.into(), value)?
            .into_iter()
            .try_for_each(|work| self.add(work, None).map(drop))
    }

    /// Records a [`Stream::launch`](crate::Stream::launch).
    pub fn launch<'d, S>(
        &self,
        kernel: Kernel<S>,
        arguments: impl Arguments<'d, S>,
    ) -> Result<KernelNode<S>> {
        self.launch_with(kernel, LaunchOptions::new(), arguments)
    }

    /// Records a [`Stream::launch_with`](crate::Stream::launch_with).
    pub fn launch_with<'d, S>(
        &self,
        kernel: Kernel<S>,
        options: LaunchOptions,
        arguments: impl Arguments<'d, S>,
    ) -> Result<KernelNode<S>> {
        let place = self.add(prepare(&self.draft.device, kernel, &options, arguments)?, None)?;
        Ok(KernelNode { place, kernel, options })
    }

    /// Records a [callback](crate::Stream::callback) that runs on every replay. It is dropped with
    /// the last graph that holds it.
    pub fn callback(&self, callback: impl FnMut() + Send + 'static) -> Result<()> {
        self.add_callback(Vec::new(), callback)
    }

    /// Like [`callback`](Self::callback), with the elements of `array` to read and write.
    pub fn callback_on<T: Element, D: Dimension>(
        &self,
        array: &SharedArray<'static, T, D>,
        mut callback: impl FnMut(&mut [T]) + Send + 'static,
    ) -> Result<()> {
        let access = array.access(true);
        let address = access.address();
        let len = array.len();
        self.add_callback(vec![access], move || {
            // SAFETY: the node keeps the memory and is recorded as writing it, so other use waits.
            callback(unsafe { std::slice::from_raw_parts_mut(address as *mut T, len) })
        })
    }

    fn add_callback(
        &self,
        accesses: Vec<Access>,
        callback: impl FnMut() + Send + 'static,
    ) -> Result<()> {
        let panics = Arc::clone(self.draft.device.panics());
        let stream = Arc::<Mutex<_>>::default();
        let callback = Repeated::new(callback);
        let told = Arc::clone(&stream);
        let function: HostFunction = Arc::new(Box::new(move || {
            panics.guard(|| Arc::clone(&lock(&told)), || callback.run())
        }));
        let work = Work {
            command: Command::Host(Arc::clone(&function)),
            accesses: accesses.into(),
            label: Label::CALLBACK,
        };
        self.add(work, Some(Callback { _function: function, stream })).map(drop)
    }

    /// A second stream that starts at this point, and runs beside this one. Forks that you do not
    /// join are joined when the capture ends.
    pub fn fork(&self) -> Result<Capture<'a>> {
        let branch = self.draft.new_branch()?;
        self.draft.order(branch, self.branch)?;
        Ok(Self { draft: self.draft, branch })
    }

    /// Makes later work here wait for all that `other` has recorded so far.
    pub fn join(&self, other: &Capture<'_>) -> Result<()> {
        if !std::ptr::eq(self.draft, other.draft) {
            return Err(Error::invalid("join", "the two streams belong to different captures"));
        }
        self.draft.order(self.branch, other.branch)
    }

    fn add(&self, work: Work, callback: Option<Callback>) -> Result<Place> {
        let draft = self.draft;
        let backend = self.draft.device.backend()?;
        let stream = self.draft.stream(self.branch);
        let mut nodes = draft.nodes.borrow_mut();
        let mut branches = draft.branches.borrow_mut();
        let index = nodes.len();
        let branch = &mut branches[self.branch];
        let mut users = draft.users.borrow_mut();
        let rivals = users.rivals(&work.accesses, &branch.past);
        nodes::admit(&draft.device, &work, index, &nodes, rivals)?;

        // SAFETY: the stream is capturing, so nothing runs yet. The node keeps what a replay needs.
        let enqueued = unsafe { backend.enqueue(stream, &work.command) };
        let id = draft.or_spoil(enqueued.and_then(|()| backend.last_captured(stream)))?;

        users.add(index, self.branch, &work.accesses);
        branch.past.resize(branch.past.len().max(self.branch + 1), 0);
        branch.past[self.branch] = index + 1;
        let after = std::mem::replace(&mut branch.tips, vec![index]);
        let past = branch.past.clone();
        let (kind, Work { accesses, label, .. }) = (Kind::of(&work.command), work);
        nodes.push(Node { id, kind, label, accesses, callback, after, branch: self.branch, past });
        Ok(Place { graph: draft.serial, index })
    }
}

impl fmt::Debug for Capture<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Capture").field("branch", &self.branch).finish_non_exhaustive()
    }
}
