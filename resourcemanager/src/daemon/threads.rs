//! A tokio runtime for each kind of caller, so that the kernel keeps one kind from holding up
//! another.

use std::io;
use std::thread::available_parallelism;

use tokio::runtime::{Builder, Handle, Runtime};

/// More threads would only wait for the core.
const MAX_THREADS_PER_RUNTIME: usize = 16;

/// The runtimes that serve calls. They stop when this is dropped.
pub struct Threads {
    /// Runs the calls of nodes and ApplicationMasters.
    pub cluster: Handle,
    /// Runs the calls to the client port.
    pub clients: Handle,
    /// Encodes long lists for RPC and REST, which would hold up other calls.
    pub lists: Handle,
    /// Runs the web port.
    pub web: Handle,
    _runtimes: Runtimes,
}

struct Runtimes(Vec<Runtime>);

impl Threads {
    /// Starts `wanted` threads of each kind, or by default half as many as there are cores.
    pub fn start(wanted: Option<usize>) -> io::Result<Self> {
        let usual = available_parallelism()?.get().div_ceil(2);
        let count = wanted.unwrap_or(usual).min(MAX_THREADS_PER_RUNTIME);
        let mut runtimes = Runtimes(Vec::new());
        let mut start = |name| {
            let mut builder = Builder::new_multi_thread();
            let runtime = builder.worker_threads(count).thread_name(name).enable_all().build()?;
            io::Result::Ok(runtimes.0.push_mut(runtime).handle().clone())
        };
        Ok(Threads {
            cluster: start("cluster")?,
            clients: start("clients")?,
            lists: start("lists")?,
            web: start("web")?,
            _runtimes: runtimes,
        })
    }
}

impl Drop for Runtimes {
    /// A plain drop would block, which a task may not.
    fn drop(&mut self) {
        self.0.drain(..).for_each(Runtime::shutdown_background);
    }
}
