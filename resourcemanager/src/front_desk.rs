//! Threads of their own for clients and browsers, whose long lists must not hold up heartbeats.

use std::io;
use std::thread::available_parallelism;

use tokio::runtime::{Builder, Handle, Runtime};

pub struct FrontDesk {
    pub threads: Handle,
    runtime: Option<Runtime>,
}

impl FrontDesk {
    /// It has half of the cores, so a flood leaves the rest to nodes, masters and the scheduler.
    pub fn open() -> io::Result<Self> {
        let count = available_parallelism()?.get().div_ceil(2);
        let mut builder = Builder::new_multi_thread();
        let runtime = builder.worker_threads(count).thread_name("clients").enable_all().build()?;
        Ok(FrontDesk { threads: runtime.handle().clone(), runtime: Some(runtime) })
    }
}

impl Drop for FrontDesk {
    /// A plain drop would block, which a task may not.
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
