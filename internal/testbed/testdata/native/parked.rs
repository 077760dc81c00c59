// A Rust thread parked beneath a generic method and an inlined call.
use std::{hint::black_box, sync::mpsc, thread};

struct Queue<T>(mpsc::Receiver<T>);

impl<T> Queue<T> {
    #[inline(never)]
    fn take(&self) -> Option<T> {
        black_box(self.0.recv().ok())
    }
}

#[inline(always)]
fn relay(queue: &Queue<u32>) -> Option<u32> {
    black_box(queue.take())
}

#[inline(never)]
fn worker(queue: Queue<u32>) {
    black_box(relay(&queue));
}

fn main() {
    let (_sender, receiver): (mpsc::Sender<u32>, mpsc::Receiver<u32>) = mpsc::channel();
    let handle = thread::Builder::new().name("worker".into()).spawn(move || worker(Queue(receiver)));
    println!("ready");
    handle.unwrap().join().unwrap();
}
