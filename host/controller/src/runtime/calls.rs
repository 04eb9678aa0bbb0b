//! Keeps plugins' calls within the sandbox's pool.

use std::sync::Arc;

use operon_client::blocking;
use tokio::sync::Semaphore;

#[derive(Clone)]
pub struct CallSlots(Arc<Semaphore>);

impl Default for CallSlots {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(operon_sandbox::MAX_CALLS)))
    }
}

impl CallSlots {
    /// Runs plugin code off the async threads.
    pub async fn run<T: Send + 'static>(&self, call: impl FnOnce() -> T + Send + 'static) -> T {
        let _slot = self.0.acquire().await;
        blocking(call).await
    }
}
