import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/**
 * One thread that never rests, in methods so small that it is mostly in a prologue, an
 * epilogue, an adapter or a stub. Each method has one caller, so a wrong frame shows.
 * After a line of input, every other round throws.
 */
public class Spin {
    interface Shape {
        int area(int n);
    }

    static final class Square implements Shape {
        public int area(int n) {
            return n * n;
        }
    }

    static final class Line implements Shape {
        public int area(int n) {
            return n;
        }
    }

    static final class Dot implements Shape {
        public int area(int n) {
            return 0;
        }
    }

    static final Shape[] shapes = {new Square(), new Line(), new Dot()};
    static final int[] from = new int[64], to = new int[64];
    static final RuntimeException failure = new RuntimeException();
    static final Object lock = new Object();
    static MethodHandle handle;
    static Object kept;
    static volatile int sink;

    static int first(int n) {
        return second(n, 1, 2, 3, 4, 5, 6, 7) + 1;
    }

    // Some of these arguments go on the stack, which an adapter has to move.
    static int second(int n, long a, int b, int c, int d, int e, int f, int g) {
        return third(n + g) + 2;
    }

    static int third(int n) {
        return n ^ 5;
    }

    static int dispatch(int n) {
        return shapes[(n & 0xffff) % shapes.length].area(n);
    }

    static void copy(int n) {
        System.arraycopy(from, 0, to, 0, n & 63);
    }

    static void allocate(int n) {
        kept = new byte[n & 255];
    }

    static int locked(int n) {
        synchronized (lock) {
            return n + sink;
        }
    }

    static int catches(int n) {
        try {
            return fails(n);
        } catch (RuntimeException e) {
            return 0;
        }
    }

    static volatile int rarely = 1023;

    static int fails(int n) {
        if ((n & rarely) == 0) {
            throw failure;
        }
        return n;
    }

    static int indirect(int n) throws Throwable {
        return (int) handle.invokeExact(n);
    }

    static int handled(int n) {
        return n + 1;
    }

    static int natively(int n) {
        return n + (int) Math.log(n | 1) + (Thread.holdsLock(lock) ? 1 : 0);
    }

    static void round(int n) throws Throwable {
        copy(n);
        allocate(n);
        sink = first(n) + dispatch(n) + locked(n) + catches(n) + indirect(n) + natively(n);
    }

    public static void main(String[] args) throws Throwable {
        handle = MethodHandles.lookup().findStatic(Spin.class, "handled", MethodType.methodType(int.class, int.class));
        new Thread("input") {
            public void run() {
                try {
                    rarely = System.in.read() < 0 ? rarely : 1;
                } catch (java.io.IOException e) {
                    throw new AssertionError(e);
                }
            }
        }.start();
        for (int n = 0; ; n++) {
            round(n);
            if (n == 30000) {
                System.out.println("ready");
            }
        }
    }
}
