// Rust's types in frames that block for good, after it prints "ready".
use std::hint::black_box;
use std::path::PathBuf;
use std::sync::Arc;

#[allow(dead_code)]
enum Shape {
    Dot,
    Circle { radius: f32 },
    Pair(i8, char),
}

#[allow(dead_code)]
struct Login {
    user: String,
    password: String,
    port: u16,
}

#[inline(never)]
fn serve(name: &str, sizes: &[u32], login: &Login) {
    println!("ready");
    loop {
        std::thread::park();
        black_box((name, sizes, login));
    }
}

fn main() {
    let owned: String = String::from("héllo");
    let sizes: Vec<u32> = vec![1, 2, 3];
    let words: Vec<String> = vec!["one".into(), "two".into()];
    let some: Option<i32> = Some(-5);
    let none: Option<String> = None;
    let text: Option<String> = Some("inside".into());
    let good: Result<u8, String> = Ok(7);
    let bad: Result<u8, String> = Err("broken".into());
    let shapes: [Shape; 3] = [Shape::Dot, Shape::Circle { radius: 1.5 }, Shape::Pair(-1, 'é')];
    let pair: (bool, u128) = (true, 1 << 100);
    let boxed: Box<i64> = Box::new(9);
    let shared: Arc<String> = Arc::new("shared".into());
    let path: PathBuf = PathBuf::from("/etc/hosts");
    let login: Login = Login { user: "ann".into(), password: "hunter2".into(), port: 5432 };
    black_box((&owned, &sizes, &words, &some, &none, &text, &good, &bad, &shapes, &pair, &boxed, &shared, &path));
    serve(black_box(&owned), black_box(&sizes), black_box(&login));
}
