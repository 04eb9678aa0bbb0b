//! Keeps slow work off the async threads.

/// Runs CPU-bound work on a thread of its own, in the caller's span. Whatever goes through a whole component belongs
/// here: one busy async thread can stop every timer and socket of the runtime, the Lease's and `/healthz` too.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // The runtime is shutting down, and drops this task next.
        Err(_) => std::future::pending().await,
    }
}
