// Inlined methods, closures and generics for the symbol tests.
use std::hint::black_box;

mod geometry {
    pub struct Rect<T>(pub T, pub T);

    impl Rect<u64> {
        #[inline(always)]
        pub fn area(&self) -> u64 {
            std::hint::black_box(self.0) * self.1
        }
    }
}

#[inline(never)]
fn total(n: u64) -> u64 {
    (0..n).map(|i: u64| geometry::Rect(i, n).area()).sum()
}

fn main() {
    println!("{}", total(black_box(10)));
}
