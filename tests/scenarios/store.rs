//! The store's heavy work stays off the async threads, on which the Lease and the probes depend.

use std::{
    pin::pin,
    sync::mpsc,
    thread::{self, ThreadId},
};

use operon_client::store;
use operon_core::digest::Digest;

use crate::harness::*;

const CONTENT: &[u8] = b"a component";

/// [`CONTENT`], which one thread may not look at.
struct HiddenFrom(ThreadId);

impl AsRef<[u8]> for HiddenFrom {
    fn as_ref(&self) -> &[u8] {
        assert_ne!(thread::current().id(), self.0, "the async thread went through the bytes");
        CONTENT
    }
}

#[test]
fn bytes_are_packed_and_unpacked_off_the_async_threads() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
    runtime.block_on(async {
        let world = World::bare().await;
        store::write(&world.api, "default", HiddenFrom(thread::current().id())).await.unwrap();

        let (release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let digest = Digest::of(CONTENT);
        let mut reading = pin!(store::read(&world.api, "default", &digest, CONTENT.len()));
        tokio::select! {
            read = &mut reading => panic!("{read:?} came while the only other thread was taken"),
            () = let_pass(1.0) => drop(release),
        }
        assert_eq!(reading.await.unwrap(), CONTENT);
    });
}
