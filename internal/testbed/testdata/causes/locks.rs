// Two threads each hold the lock that the other wants; or, with an argument, a panic.
use std::sync::{Barrier, Mutex, RwLock};

static LEDGER: Mutex<u32> = Mutex::new(0);
static PRICES: RwLock<u32> = RwLock::new(0);
static BOTH: Barrier = Barrier::new(2);

fn pay() {
    let _ledger = LEDGER.lock();
    BOTH.wait();
    let _prices = PRICES.write();
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("literal") => panic!("out of stock"),
        Some(order) => panic!("order {} has no lines", order),
        None => {}
    }
    let _prices = PRICES.read();
    std::thread::spawn(pay);
    BOTH.wait();
    println!("ready");
    let _ledger = LEDGER.lock();
}
